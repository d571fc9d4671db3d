// The memory pools of closed devices, which later devices of the GPU take over.
#pragma once

#include "runtime/src/backends/cuda/driver.hpp"

#include <deque>
#include <mutex>

namespace kiln::detail::cuda {

/// The memory pools of closed devices. Reusing them saves the driver from making and destroying a
/// pool for each short-lived device. Its functions need the GPU's context current, and capture
/// relaxed.
class SparePools {
public:
  explicit SparePools(const Driver& driver) : driver_(driver) {}

  /// A pool that holds no memory, or null.
  CUmemoryPool take();
  /// Keeps the pool or destroys it. Its frees may still be queued.
  void give(CUmemoryPool pool);

private:
  /// Gives the pool's free memory back, and says whether it then holds at most `bytes`.
  [[nodiscard]] bool shrinks_to(CUmemoryPool pool, cuuint64_t bytes) const;

  const Driver& driver_;
  std::mutex mutex_;
  std::deque<CUmemoryPool> pools_;
};

} // namespace kiln::detail::cuda

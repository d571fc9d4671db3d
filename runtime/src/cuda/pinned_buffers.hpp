// Pinned host buffers of one size, which transfers borrow in turn.
#pragma once

#include "runtime/src/cuda/event.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>

namespace kiln::detail::cuda {

/// They are made as they are needed, and never freed, since a free would wait for the whole GPU.
class PinnedBuffers {
public:
  PinnedBuffers(Gpu& gpu, std::size_t bytes_each, int most)
      : gpu_(gpu), bytes_each_(bytes_each), unmade_(most) {}

  [[nodiscard]] std::size_t bytes_each() const { return bytes_each_; }

  /// Each moves at most `bytes_each`. The context is current, and capture relaxed.
  /// This one returns once the copy is queued.
  void upload(CUstream stream, Address to, std::span<const std::byte> bytes);
  void download(CUstream stream, Address from, std::span<std::byte> bytes);
  /// As `Queue::lend_host_memory`.
  void lend(CUstream stream, const std::function<void(std::byte*)>& use);

private:
  struct Buffer {
    explicit Buffer(Gpu& gpu) : last_use(gpu, CU_EVENT_DISABLE_TIMING) {}

    CudaEvent last_use;
    void* memory = nullptr;
  };
  class Loan;

  /// One whose copy is done, else a new one, else the one whose copy was queued first.
  std::unique_ptr<Buffer> take();
  std::unique_ptr<Buffer> make();
  /// Null gives back the right to make one.
  void put_back(std::unique_ptr<Buffer> buffer);

  Gpu& gpu_;
  std::size_t bytes_each_;
  std::mutex mutex_;
  std::condition_variable returned_;
  int unmade_;
  std::deque<std::unique_ptr<Buffer>> idle_;
};

} // namespace kiln::detail::cuda

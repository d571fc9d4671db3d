// A CUDA event.
#pragma once

#include "runtime/src/backends/cuda/driver.hpp"
#include "runtime/src/device/backend.hpp"

namespace kiln::detail::cuda {

class Gpu;

/// Until it is recorded, it counts as reached.
class CudaEvent final : public Marker {
public:
  /// An event that is not timed costs the GPU less. The context must be current.
  CudaEvent(Gpu& gpu, CUevent_flags flags);
  ~CudaEvent() override;

  /// The context must be current for these two.
  void record(CUstream stream) const;
  void hold_up(CUstream stream) const;

  /// Polls the event, and does not wait. After a fatal error or a fork, nothing runs, so every
  /// event is reached.
  [[nodiscard]] bool is_reached() const noexcept;

  void await() const override;
  [[nodiscard]] std::chrono::duration<double> time_since(const Marker& start) const override;

private:
  Gpu& gpu_;
  CUevent event_ = nullptr;
};

} // namespace kiln::detail::cuda

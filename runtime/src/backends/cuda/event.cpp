// A capture on any thread would forbid a wait or a query, were it not relaxed.
#include "runtime/src/backends/cuda/event.hpp"

#include "runtime/src/backends/cuda/gpu.hpp"

namespace kiln::detail::cuda {

CudaEvent::CudaEvent(Gpu& gpu, CUevent_flags flags) : gpu_(gpu) {
  gpu.check(gpu.driver().create_event(&event_, flags), "make an event");
}

CudaEvent::~CudaEvent() {
  gpu_.clean_up([&] { gpu_.driver().destroy_event(event_); });
}

void CudaEvent::record(CUstream stream) const {
  gpu_.check(gpu_.driver().record_event(event_, stream), "record an event");
}

void CudaEvent::hold_up(CUstream stream) const {
  gpu_.check(gpu_.driver().wait_for_event(stream, event_, 0), "wait for an event");
}

bool CudaEvent::is_reached() const noexcept {
  try {
    const Gpu::Relaxed relaxed(gpu_);
    const CUresult result = gpu_.driver().query_event(event_);
    gpu_.check(result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result, "query an event");
    return result == CUDA_SUCCESS;
  } catch (const Error& error) {
    return error.kind() == ErrorKind::DeviceLost;
  }
}

void CudaEvent::await() const {
  const Gpu::Relaxed relaxed(gpu_);
  gpu_.check(gpu_.driver().synchronize_event(event_), "wait for an event");
}

std::chrono::duration<double> CudaEvent::time_since(const Marker& start) const {
  const Gpu::Relaxed relaxed(gpu_);
  float milliseconds = 0;
  gpu_.check(gpu_.driver().elapsed_time(&milliseconds, static_cast<const CudaEvent&>(start).event_,
                                        event_),
             "time two events");
  return std::chrono::duration<double, std::milli>(milliseconds);
}

} // namespace kiln::detail::cuda

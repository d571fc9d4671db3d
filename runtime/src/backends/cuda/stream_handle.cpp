// Tensors outlive the Stream that made or used them, and their frees need a stream that exists.
#include "runtime/src/backends/cuda/stream_handle.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/backends/cuda/graph.hpp"

#include <llvm/ADT/ScopeExit.h>

namespace kiln::detail::cuda {

StreamHandle::StreamHandle(Gpu& gpu, std::optional<CUstream> lent) : gpu_(gpu), is_own_(!lent) {
  const Gpu::Relaxed relaxed(gpu_);
  if (!lent) {
    stream_ = make_stream();
    return;
  }
  stream_ = *lent;
  if (needs_context()) {
    return;
  }
  CUcontext context = nullptr;
  gpu_.check(gpu_.driver().stream_context(stream_, &context), "wrap a stream");
  if (context != gpu_.context()) {
    fail(ErrorKind::InvalidArgument,
         "this stream is not of cuda:{}'s primary context; wrap it on its own device, and make it "
         "in the context that the CUDA runtime uses",
         gpu_.ordinal());
  }
  first_capture_ = active_capture(gpu_, stream_).id;
}

StreamHandle::~StreamHandle() {
  if (is_own_) {
    gpu_.clean_up([&] { gpu_.driver().destroy_stream(stream_); });
  }
  if (relay_ != nullptr) {
    gpu_.clean_up([&] { gpu_.driver().destroy_stream(relay_); });
  }
}

bool StreamHandle::is_capturing() const {
  refuse_after_fork();
  std::optional<Gpu::Current> current;
  if (needs_context()) {
    current.emplace(gpu_);
  }
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = gpu_.driver().is_capturing(get(), &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
    return true; // The legacy stream, while one that it would wait for is being captured.
  }
  gpu_.check(result, "query a stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void StreamHandle::share_among_threads(llvm::function_ref<void(CUstream)> use) {
  if (get() != CU_STREAM_PER_THREAD) {
    return use(get());
  }
  relay_ = relay_ == nullptr ? make_stream() : relay_;
  order(stream_, relay_);
  // After a failure, no free on this stream may overtake what has been queued there.
  auto finish = llvm::make_scope_exit([&] { gpu_.driver().synchronize_stream(relay_); });
  use(relay_);
  order(relay_, stream_);
  finish.release();
}

void StreamHandle::give_back(Handover handover) {
  if (is_own_ || needs_context()) { // Nobody destroys a default stream.
    return;
  }
  const Gpu::Relaxed relaxed(gpu_);
  const bool is_captured = is_capturing();
  if (is_captured && (first_capture_ == 0 || first_capture_ != active_capture(gpu_, stream_).id)) {
    fail(ErrorKind::InvalidArgument, "no event can mark the end of the work before the capture");
  }
  if (handover == Handover::OnHost) {
    if (!is_captured) {
      gpu_.check(gpu_.driver().synchronize_stream(stream_), "wait for a stream");
    }
    stream_ = gpu_.side_stream();
    return;
  }
  CUstream successor = make_stream();
  auto undo = llvm::make_scope_exit([&] { gpu_.driver().destroy_stream(successor); });
  if (!is_captured) {
    order(stream_, successor);
  }
  undo.release();
  stream_ = successor;
  is_own_ = true;
}

void StreamHandle::order(CUstream first, CUstream then) const {
  const CudaEvent end(gpu_, CU_EVENT_DISABLE_TIMING);
  end.record(first);
  end.hold_up(then);
}

CUstream StreamHandle::make_stream() const {
  CUstream stream = nullptr;
  gpu_.check(gpu_.driver().create_stream(&stream, CU_STREAM_NON_BLOCKING), "make a stream");
  return stream;
}

} // namespace kiln::detail::cuda

// No failure is injected into these calls, so each must succeed.
#include "tests/runtime/driver/host.hpp"

#include <kiln/ir/error.hpp>

#include <cstdlib>
#include <iostream>

namespace kiln::test {
namespace {

void must(CUresult result, Location at = Location::current()) {
  if (result != CUDA_SUCCESS) {
    std::cerr << to_string(at) << ": the host's own call gave error " << result << '\n';
    std::abort();
  }
}

} // namespace

Host::Host(int ordinal) : ordinal_(ordinal) {
  must(KILN_HOST_CALL(cuInit, 2000)(0));
  must(KILN_HOST_CALL(cuDevicePrimaryCtxRetain, 7000)(&context_, ordinal));
  in_context([&] {
    must(KILN_HOST_CALL(cuStreamCreate, 2000)(&stream_, CU_STREAM_NON_BLOCKING));
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = ordinal;
    must(KILN_HOST_CALL(cuMemPoolCreate, 11020)(&pool_, &properties));
  });
}

Host::~Host() {
  must(KILN_HOST_CALL(cuStreamDestroy, 4000)(stream_));
  must(KILN_HOST_CALL(cuMemPoolDestroy, 11020)(pool_));
}

void* Host::allocate(std::size_t bytes, void* stream) {
  CUdeviceptr address = 0;
  must(KILN_HOST_CALL(cuMemAllocFromPoolAsync, 11020)(&address, bytes, pool_,
                                                      static_cast<CUstream>(stream)));
  bytes_lent_ += bytes;
  return reinterpret_cast<void*>(address); // NOLINT(performance-no-int-to-ptr)
}

void Host::deallocate(void* memory, std::size_t bytes, void* stream) noexcept {
  must(KILN_HOST_CALL(cuMemFreeAsync, 11020)(reinterpret_cast<CUdeviceptr>(memory),
                                             static_cast<CUstream>(stream)));
  bytes_lent_ -= bytes;
}

void Host::synchronize() const { must(KILN_HOST_CALL(cuStreamSynchronize, 2000)(stream_)); }

void* Host::pin(std::size_t bytes) const {
  void* memory = nullptr;
  const CUstreamCaptureMode mode = exchange_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED);
  in_context([&] { must(KILN_HOST_CALL(cuMemHostAlloc, 2020)(&memory, bytes, 0)); });
  exchange_capture_mode(mode);
  return memory;
}

void Host::follow(const Host& other) const {
  in_context([&] {
    CUevent event = nullptr;
    must(KILN_HOST_CALL(cuEventCreate, 2000)(&event, CU_EVENT_DISABLE_TIMING));
    must(KILN_HOST_CALL(cuEventRecord, 2000)(event, other.stream_));
    must(KILN_HOST_CALL(cuStreamWaitEvent, 3020)(stream_, event, 0));
    must(KILN_HOST_CALL(cuEventDestroy, 4000)(event));
  });
}

void Host::capture_and_replay(const std::function<void()>& work,
                              const std::function<void()>& between) const {
  must(KILN_HOST_CALL(cuStreamBeginCapture, 10010)(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  std::exception_ptr error;
  try {
    work();
  } catch (const Error&) {
    error = std::current_exception();
  }
  in_context([&] {
    CUgraph graph = nullptr;
    CUgraphExec instance = nullptr;
    must(KILN_HOST_CALL(cuStreamEndCapture, 10000)(stream_, &graph));
    if (!error) {
      must(KILN_HOST_CALL(cuGraphInstantiateWithFlags, 11040)(&instance, graph, 0));
      between();
      must(KILN_HOST_CALL(cuGraphLaunch, 10000)(instance, stream_));
      must(KILN_HOST_CALL(cuGraphExecDestroy, 10000)(instance));
    }
    must(KILN_HOST_CALL(cuGraphDestroy, 10000)(graph));
  });
  if (error) {
    std::rethrow_exception(error);
  }
}

void Host::in_context(const std::function<void()>& work) const {
  CUcontext previous = exchange_context(context_);
  work();
  exchange_context(previous);
}

CUcontext exchange_context(CUcontext context) {
  CUcontext previous = nullptr;
  must(KILN_HOST_CALL(cuCtxGetCurrent, 4000)(&previous));
  must(KILN_HOST_CALL(cuCtxSetCurrent, 4000)(context));
  return previous;
}

CUstreamCaptureMode exchange_capture_mode(CUstreamCaptureMode mode) {
  must(KILN_HOST_CALL(cuThreadExchangeStreamCaptureMode, 10010)(&mode));
  return mode;
}

} // namespace kiln::test

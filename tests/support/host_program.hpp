// What a host program does with the CUDA driver, behind Kiln's back.
#pragma once

#include "tests/support/fixtures.hpp"

#include <dlfcn.h>

namespace kiln::test {

/// Gives the driver's status.
template <class... Arguments> int try_driver(const char* function, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, function))(arguments...);
}

template <class... Arguments> void call_driver(const char* function, Arguments... arguments) {
  INFO(std::string(function));
  REQUIRE(try_driver(function, arguments...) == 0);
}

inline void* current_context() {
  void* context = nullptr;
  call_driver("cuCtxGetCurrent", &context);
  return context;
}

/// A device with a host program beside it. On a GPU, the primary context is current meanwhile.
struct WithHost : OnDevice {
  WithHost() {
    if (is_gpu()) {
      void* context = nullptr;
      previous_context_ = current_context();
      call_driver("cuStreamGetCtx", stream.native_handle(), &context);
      call_driver("cuCtxSetCurrent", context);
    }
  }
  WithHost(const WithHost&) = delete;
  WithHost& operator=(const WithHost&) = delete;
  ~WithHost() {
    if (is_gpu()) {
      try_driver("cuCtxSetCurrent", previous_context_);
    }
  }

  /// Says so if it is not.
  [[nodiscard]] bool is_on_gpu() const {
    if (!is_gpu()) {
      skip(Needs::Gpu);
    }
    return is_gpu();
  }

  /// The host's own memory on the device, with these values.
  [[nodiscard]] std::shared_ptr<int> host_memory(const std::vector<int>& values) const {
    if (!is_gpu()) {
      const auto copy = std::make_shared<std::vector<int>>(values);
      return {copy, copy->data()};
    }
    int* memory = nullptr;
    call_driver("cuMemAlloc_v2", &memory, std::span(values).size_bytes());
    call_driver("cuMemcpyHtoD_v2", memory, values.data(), std::span(values).size_bytes());
    call_driver("cuCtxSynchronize");
    return {memory, [](int* freed) { try_driver("cuMemFree_v2", freed); }};
  }

  /// Reads the device's memory, after the work that is queued on a native stream.
  [[nodiscard]] std::vector<int> host_read(const void* memory, std::size_t count,
                                           void* native_stream) const {
    if (!is_gpu()) {
      return {static_cast<const int*>(memory), static_cast<const int*>(memory) + count};
    }
    std::vector<int> values(count);
    call_driver("cuMemcpyDtoHAsync_v2", values.data(), memory, count * sizeof(int), native_stream);
    call_driver("cuStreamSynchronize", native_stream);
    return values;
  }

  /// The host's own stream. It is null where there are none.
  [[nodiscard]] std::shared_ptr<void> host_stream() const {
    constexpr unsigned non_blocking = 1;
    if (!is_gpu()) {
      return nullptr;
    }
    void* handle = nullptr;
    call_driver("cuStreamCreate", &handle, non_blocking);
    return {handle, [](void* destroyed) { try_driver("cuStreamDestroy_v2", destroyed); }};
  }

private:
  void* previous_context_ = nullptr;
};

/// What a host program captures of a native stream, in the strictest mode.
class HostGraph {
public:
  HostGraph(void* native_stream, const std::function<void()>& work) : stream_(native_stream) {
    constexpr int global_mode = 0;
    void* graph = nullptr;
    call_driver("cuStreamBeginCapture_v2", stream_, global_mode);
    work();
    call_driver("cuStreamEndCapture", stream_, &graph);
    call_driver("cuGraphInstantiateWithFlags", &instance_, graph, 0ULL);
    call_driver("cuGraphDestroy", graph);
  }
  HostGraph(const HostGraph&) = delete;
  HostGraph& operator=(const HostGraph&) = delete;
  ~HostGraph() { try_driver("cuGraphExecDestroy", instance_); }

  void launch() const { call_driver("cuGraphLaunch", instance_, stream_); }

private:
  void* stream_;
  void* instance_ = nullptr;
};

/// Makes later work on one native stream wait for another's. In a capture, it forks or joins.
inline void host_orders(void* first, void* then) {
  constexpr unsigned untimed = 2;
  void* event = nullptr;
  call_driver("cuEventCreate", &event, untimed);
  call_driver("cuEventRecord", event, first);
  call_driver("cuStreamWaitEvent", then, event, 0U);
  call_driver("cuEventDestroy_v2", event);
}

/// Takes `y[0]` from 0 to 20,000 a step at a time, so that a GPU is still at it when the host has
/// queued more.
inline void count_slowly(const Stream& stream, const Tensor& y) {
  static const Kernel kernel{"count", [](Scope& s, Out<Int> count) {
                               s.while_([&] { return atomic_add(count[0], 1) < 19999; }, [] {});
                             }};
  kernel.launch(stream, Grid(1, 1), y);
}

} // namespace kiln::test

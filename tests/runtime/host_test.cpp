// Kiln beside a host program that calls the CUDA driver itself.
#include "tests/support/fixtures.hpp"

#include <dlfcn.h>

#include <future>

namespace kiln::test {
namespace {

void triple(Scope& s, Out<Int> y) { y[s.unit_pos()] *= 3; }

/// Calls the CUDA driver as a host program would, behind Kiln's back.
template <class... Arguments> void call_driver(const char* function, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  REQUIRE(library != nullptr);
  REQUIRE(reinterpret_cast<int (*)(Arguments...)>(dlsym(library, function))(arguments...) == 0);
}

void* current_context() {
  void* context = nullptr;
  call_driver("cuCtxGetCurrent", &context);
  return context;
}

TEST_CASE_FIXTURE(OnDevice, "a fresh thread can launch, read and free, and keeps its context") {
  const Kernel kernel{"on_another_thread", triple};
  const auto on_fresh_thread = [&](const std::function<void*()>& choose_context) {
    std::optional<Tensor> x = upload({1, 2}, i32);
    kernel.compile(device, Grid(1, 2), *x);
    std::async(std::launch::async, [&] {
      void* const context = choose_context();
      kernel.launch(stream, Grid(1, 2), *x);
      check(*x, {3, 6});
      x.reset();
      CHECK((!is_gpu() || current_context() == context));
    }).get();
  };
  on_fresh_thread([] { return nullptr; });
  if (is_gpu()) {
    void* own = nullptr;
    on_fresh_thread([&] {
      call_driver("cuCtxCreate_v2", &own, 0U, 0);
      return own;
    });
    call_driver("cuCtxDestroy_v2", own);
  }
}

/// Captures as a host program would, in the strictest mode. The caller destroys the graph, and
/// leaves the stream's context.
void* host_capture(const Stream& stream, const std::function<void()>& work) {
  constexpr int global_mode = 0;
  void* graph = nullptr;
  void* instance = nullptr;
  void* context = nullptr;
  call_driver("cuStreamGetCtx", stream.native_handle(), &context);
  call_driver("cuCtxSetCurrent", context);
  call_driver("cuStreamBeginCapture_v2", stream.native_handle(), global_mode);
  work();
  call_driver("cuStreamEndCapture", stream.native_handle(), &graph);
  call_driver("cuGraphInstantiateWithFlags", &instance, graph, 0ULL);
  call_driver("cuGraphDestroy", graph);
  return instance;
}

TEST_CASE_FIXTURE(OnDevice, "a GPU's stream can be captured by the host, which keeps its tensors") {
  REQUIRE((stream.native_handle() != nullptr) == is_gpu());
  if (!is_gpu()) {
    return;
  }
  const Stream other = device.new_stream();
  std::optional<Tensor> x = other.upload(std::vector<int>(40000, 2));
  const Tensor total = stream.zeros(i64, {1});
  void* const graph = host_capture(stream, [&] {
    Kernel{"in_host_graph", triple}.launch(stream, Grid(1, 1), *x);
    ops::sum(stream, *x, total, SumStrategy::OneShot(1));
    x.reset();
    check_error(ErrorKind::InvalidArgument, "while the host program captures it",
                [&] { return other.download<std::int64_t>(total); });
  });
  const Tensor reuse = other.zeros(i32, {40000});
  check(total, {0});
  call_driver("cuGraphLaunch", graph, stream.native_handle());
  call_driver("cuGraphLaunch", graph, stream.native_handle());
  call_driver("cuGraphExecDestroy", graph);
  call_driver("cuCtxSetCurrent", static_cast<void*>(nullptr));
  check(total, {80016});
}

} // namespace
} // namespace kiln::test

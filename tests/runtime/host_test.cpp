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

/// What a host program captures of a stream, in the strictest mode. The stream's context is current
/// for as long as it lives.
class HostGraph {
public:
  HostGraph(const Stream& stream, const std::function<void()>& work)
      : stream_(stream.native_handle()) {
    constexpr int global_mode = 0;
    void* context = nullptr;
    void* graph = nullptr;
    call_driver("cuStreamGetCtx", stream_, &context);
    call_driver("cuCtxSetCurrent", context);
    call_driver("cuStreamBeginCapture_v2", stream_, global_mode);
    work();
    call_driver("cuStreamEndCapture", stream_, &graph);
    call_driver("cuGraphInstantiateWithFlags", &instance_, graph, 0ULL);
    call_driver("cuGraphDestroy", graph);
  }
  HostGraph(const HostGraph&) = delete;
  HostGraph& operator=(const HostGraph&) = delete;
  ~HostGraph() { // NOLINT(bugprone-exception-escape): only a broken driver would throw.
    call_driver("cuGraphExecDestroy", instance_);
    call_driver("cuCtxSetCurrent", previous_context_);
  }

  void launch() const { call_driver("cuGraphLaunch", instance_, stream_); }

private:
  void* stream_;
  void* previous_context_ = current_context();
  void* instance_ = nullptr;
};

TEST_CASE_FIXTURE(OnDevice, "a GPU's stream can be captured by the host, which keeps its tensors") {
  REQUIRE((stream.native_handle() != nullptr) == is_gpu());
  if (!is_gpu()) {
    return;
  }
  const Stream other = device.new_stream();
  std::optional<Tensor> x = other.upload(std::vector<int>(40000, 2));
  const Tensor total = stream.zeros(i64, {1});
  const HostGraph graph(stream, [&] {
    Kernel{"in_host_graph", triple}.launch(stream, Grid(1, 1), *x);
    ops::sum(stream, *x, total, SumStrategy::OneShot(1));
    x.reset();
    check_error(ErrorKind::InvalidArgument, "while the host program captures it",
                [&] { return other.download<std::int64_t>(total); });
    check_error(ErrorKind::InvalidArgument, "while the host program captures it",
                [&] { return other.capture([&] { static_cast<void>(ops::sum(other, total)); }); });
  });
  const Tensor reuse = other.zeros(i32, {40000});
  check(total, {0});
  graph.launch();
  graph.launch();
  check(total, {80016});
}

TEST_CASE_FIXTURE(OnDevice, "a host's capture waits for a tensor whose stream Kiln is capturing") {
  if (!is_gpu()) {
    MESSAGE("Skipped: only a GPU's stream can be captured by the host");
    return;
  }
  const Kernel count{"count", [](Scope& s, Out<Int> y) {
                       s.while_([&] { return atomic_add(y[0], 1) < 99999; }, [] {});
                     }};
  const Stream other = device.new_stream();
  const Tensor x = stream.zeros(i32, {1});
  const Tensor total = ops::sum(other, other.zeros(i32, {1})); // Compiles before the race starts.
  count.launch(stream, Grid(1, 1), x);
  static_cast<void>(
      stream.capture([&] { HostGraph(other, [&] { ops::sum(other, x, total); }).launch(); }));
  check(total, {100000});
}

} // namespace
} // namespace kiln::test

// Kiln beside a host program that calls the CUDA driver itself.
#include "tests/support/host_program.hpp"

#include <future>
#include <numeric>

namespace kiln::test {
namespace {

void triple(Scope& s, Out<Int> y) { y[s.unit_pos()] *= 3; }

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

TEST_CASE_FIXTURE(WithHost, "a GPU's stream can be captured by the host, which keeps its tensors") {
  REQUIRE((stream.native_handle() != nullptr) == is_gpu());
  if (!is_gpu()) {
    return;
  }
  const Stream other = device.new_stream();
  std::optional<Tensor> x = other.upload(std::vector<int>(40000, 2));
  const Tensor total = stream.zeros(i64, {1});
  const HostGraph graph(stream.native_handle(), [&] {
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

TEST_CASE_FIXTURE(WithHost, "a host's capture waits for a tensor whose stream Kiln is capturing") {
  if (!is_on_gpu()) {
    return;
  }
  const Kernel count{"count", [](Scope& s, Out<Int> y) {
                       s.while_([&] { return atomic_add(y[0], 1) < 99999; }, [] {});
                     }};
  const Stream other = device.new_stream();
  const Tensor x = stream.zeros(i32, {1});
  const Tensor total = ops::sum(other, other.zeros(i32, {1})); // Compiles before the race starts.
  count.launch(stream, Grid(1, 1), x);
  static_cast<void>(stream.capture(
      [&] { HostGraph(other.native_handle(), [&] { ops::sum(other, x, total); }).launch(); }));
  check(total, {100000});
}

TEST_CASE_FIXTURE(WithHost, "tensors cross the streams that the host forks within a capture") {
  if (!is_on_gpu()) {
    return;
  }
  const std::shared_ptr<void> native_fork = host_stream();
  const Stream fork = device.wrap_stream(native_fork.get());
  const Tensor total = stream.zeros(i64, {1});
  const HostGraph graph(stream.native_handle(), [&] {
    host_orders(stream.native_handle(), native_fork.get());
    const Tensor x = stream.zeros(i32, {1});
    count_slowly(stream, x);
    ops::sum(fork, x, total); // Only Kiln orders this after the counting.
    host_orders(native_fork.get(), stream.native_handle());
  });
  graph.launch();
  check(total, {20000});
}

TEST_CASE_FIXTURE(WithHost, "a stream and memory may be wrapped and dropped within a capture") {
  if (!is_on_gpu()) {
    return;
  }
  std::shared_ptr<void> native = host_stream();
  const std::shared_ptr<int> x = host_memory(std::vector(40000, 2));
  const std::shared_ptr<int> total = host_memory({0});
  stream.synchronize();
  const std::size_t before = device.bytes_in_use();
  {
    const HostGraph graph(native.get(), [&] {
      const Stream wrapped = device.wrap_stream(native.get());
      ops::sum(wrapped, wrapped.wrap(x.get(), i32, {40000}), wrapped.wrap(total.get(), i32, {}),
               SumStrategy::OneShot(1));
    });
    graph.launch();
    CHECK(host_read(total.get(), 1, native.get()) == std::vector{80000});
  }
  native.reset();
  // The driver lets go of a graph's objects on a thread of its own.
  for (int round = 0; round < 1000 && device.bytes_in_use() > before; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    stream.synchronize();
  }
  CHECK(device.bytes_in_use() <= before);
}

TEST_CASE_FIXTURE(WithHost,
                  "a stream that is dropped within a later capture is let go at a check") {
  if (!is_on_gpu()) {
    return;
  }
  std::shared_ptr<void> native = host_stream();
  std::optional<Stream> wrapped = device.wrap_stream(native.get());
  const Tensor x = wrapped->zeros(i32, {40000});
  count_slowly(*wrapped, x);
  const Tensor total = ops::sum(*wrapped, x);
  static_cast<void>(HostGraph(native.get(), [&] { wrapped.reset(); }));
  device.check();
  native.reset();
  check(total, {20000});
}

TEST_CASE_FIXTURE(WithHost, "an owner that frees its memory does not ruin the host's capture") {
  if (!is_on_gpu()) {
    return;
  }
  const std::shared_ptr<void> native = host_stream();
  const Stream captured = device.wrap_stream(native.get());
  const Tensor x = captured.upload<int>({1, 2});
  std::shared_ptr<int> memory = host_memory({0});
  const std::weak_ptr<int> watch = memory;
  static_cast<void>(stream.wrap(memory.get(), i32, {1}, {1}, memory));
  memory.reset();
  call_driver("cuCtxSynchronize");
  Tensor total = x;
  const HostGraph graph(native.get(), [&] {
    total = ops::sum(captured, x);
    CHECK(!watch.expired());
    std::async(std::launch::async, [&] { stream.synchronize(); }).get();
    CHECK(watch.expired());
  });
  graph.launch();
  check(total, {3});
}

TEST_CASE_FIXTURE(WithHost, "a stream that is held up delays no transfer on another") {
  if (!is_on_gpu()) {
    return;
  }
  const std::vector<int> small(4, 7);
  const std::vector<int> large(16 << 20, 9);
  int* gate = nullptr;
  call_driver("cuMemHostAlloc", &gate, sizeof(int), 0U);
  *gate = 0;
  const Stream held = device.new_stream();
  const Tensor large_target = held.empty(i32, {std::ssize(large)});
  const Tensor own_target = stream.empty_like(large_target);
  call_driver("cuStreamWaitValue32_v2", held.native_handle(), gate, 1U, 0U);
  for (int i = 0; i < 64; ++i) {
    static_cast<void>(held.upload(small));
  }
  std::future<void> stuck = std::async(
      std::launch::async, [&] { held.upload_to(large_target, std::as_bytes(std::span(large))); });
  std::future<bool> is_right = std::async(std::launch::async, [&] {
    bool same = true;
    for (int round = 0; round < 4; ++round) {
      stream.upload_to(own_target, std::as_bytes(std::span(large)));
      same = same && stream.download<int>(own_target) == large &&
             stream.download<int>(stream.upload(small)) == small;
    }
    return same;
  });
  CHECK(is_right.wait_for(std::chrono::minutes(1)) == std::future_status::ready);
  std::atomic_ref(*gate).store(1);
  CHECK(is_right.get());
  stuck.get();
  CHECK(held.download<int>(large_target) == large);
  call_driver("cuMemFreeHost", gate);
}

TEST_CASE_FIXTURE(WithHost, "every operation under every strategy can be captured") {
  const std::shared_ptr<void> native = host_stream();
  const Stream on = device.wrap_stream(native.get());
  const Tensor row = on.upload(std::vector<float>(64, 0.5F));
  const Tensor x = on.zeros(f32, {3, 64});
  std::vector<float> later(192);
  std::iota(later.begin(), later.end(), -90.0F);

  for (const ops::Operation* operation : ops::operations()) {
    std::vector<Tensor> operands(operation->operand_count(), row);
    operands.front() = x;
    if (operation->name() == "conv") {
      operands = {x.reshape({3, 8, 8}), row.reshape({8, 8, 1})};
    }
    std::vector<std::string> strategies = operation->strategies();
    strategies.emplace_back();
    for (const std::string& strategy : strategies) {
      INFO(std::string(operation->name()), " under ", strategy);
      const ops::Choices choices{.strategy = strategy == "autotune" ? "" : strategy};
      try {
        static_cast<void>(operation->plan(device, operands, choices));
      } catch (const Error& error) {
        REQUIRE(contains(error.what(), "does not fit"));
        continue;
      }
      std::vector<Tensor> results;
      const auto work = [&] { results = operation->run_all(on, operands, choices); };
      const auto change_input = [&] {
        std::ranges::rotate(later, later.begin() + 7);
        on.upload_to(x, std::as_bytes(std::span(later)));
      };
      if (is_gpu()) {
        const HostGraph graph(native.get(), work);
        graph.launch();
        change_input();
        graph.launch();
        on.synchronize();
      } else {
        const Graph graph = on.capture(work);
        change_input();
        on.replay(graph);
      }
      check(results.at(0), download(operation->run(on, operands, choices)));
    }
  }
}

} // namespace
} // namespace kiln::test

// Kiln beside a host program that calls the CUDA driver itself.
#include "tests/runtime/poking.hpp"
#include "tests/support/host_program.hpp"

#include <future>
#include <numeric>
#include <set>

namespace kiln::test {
namespace {

void triple(Scope& s, Out<Int> y) { y[s.unit_pos()] *= 3; }

TEST_CASE_FIXTURE(OnDevice, "a fresh thread can launch, read and free, and keeps its context" *
                                doctest::test_suite("threads")) {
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
  if (!is_on_gpu()) {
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

TEST_CASE_FIXTURE(WithHost, "wrapping one stream does not ruin the host's capture of another") {
  if (!is_on_gpu()) {
    return;
  }
  const std::shared_ptr<void> native = host_stream();
  const std::shared_ptr<void> other = host_stream();
  const Stream captured = device.wrap_stream(native.get());
  const Tensor x = captured.upload<int>({2});
  const HostGraph graph(native.get(), [&] {
    static_cast<void>(device.wrap_stream(other.get()));
    Kernel{"in_host_graph", triple}.launch(captured, Grid(1, 1), x);
  });
  graph.launch();
  CHECK(captured.download<int>(x) == std::vector{6});
}

TEST_CASE_FIXTURE(WithHost, "no new stream of the host's throws a destroyed one's fault") {
  if (!is_on_gpu()) {
    return;
  }
  static_cast<void>(poke(device.wrap_stream(host_stream().get()), 5));
  call_driver("cuCtxSynchronize");
  std::vector<std::shared_ptr<void>> natives(64); // One of them is likely to get the same handle.
  for (std::shared_ptr<void>& native : natives) {
    native = host_stream();
    CHECK_NOTHROW(device.wrap_stream(native.get()).synchronize());
  }
  check_poke_fault(5, [&] { device.check(); });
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

/// Keeps a stream from going on while it lives. Unlike a wait for a value in memory, a host
/// function is a wait that CUDA's scheduler knows of.
class Holdup {
public:
  explicit Holdup(void* native_stream) {
    using Gate = std::shared_future<void>;
    void (*const wait)(void*) = [](void* gate) {
      std::unique_ptr<Gate>(static_cast<Gate*>(gate))->wait();
    };
    call_driver("cuLaunchHostFunc", native_stream, wait, new Gate(opening_.get_future()));
  }

private:
  /// Its destructor ends the wait.
  std::promise<void> opening_;
};

/// Whether `work` ends within a minute while the stream is held up.
bool ends_despite_holdup(void* native_stream, const std::function<void()>& work) {
  std::future<void> done;
  std::optional<Holdup> holdup(native_stream);
  done = std::async(std::launch::async, work);
  const bool has_ended = done.wait_for(std::chrono::minutes(1)) == std::future_status::ready;
  holdup.reset();
  done.get();
  return has_ended;
}

/// CUDA promises no overlap between streams. It does promise that queueing a copy of pinned memory
/// does not wait, so a second stream's uploads must return if Kiln gives them buffers of their own.
TEST_CASE_FIXTURE(WithHost, "a stream that is held up keeps no buffer from another's uploads") {
  if (!is_on_gpu()) {
    return;
  }
  const std::vector<int> small(4, 7);
  const std::vector<int> large(4 << 20, 9);
  const Stream held = device.new_stream();
  std::vector<Tensor> targets;
  const auto upload_all = [&](std::size_t first, const Stream& on) {
    for (int i = 0; i < 64; ++i) {
      on.upload_to(targets[first], std::as_bytes(std::span(small)));
    }
    on.upload_to(targets[first + 1], std::as_bytes(std::span(large)));
  };
  for (const Stream& on : {held, stream}) {
    targets.push_back(on.empty(i32, {std::ssize(small)}));
    targets.push_back(on.empty(i32, {std::ssize(large)}));
  }
  stream.synchronize();
  CHECK(ends_despite_holdup(held.native_handle(), [&] {
    upload_all(0, held);
    upload_all(2, stream);
  }));
  for (std::size_t i = 0; i < targets.size(); ++i) {
    CHECK((stream.download<int>(targets[i]) == (i % 2 == 0 ? small : large)));
  }
}

TEST_CASE_FIXTURE(WithHost, "transfers on a thread's default stream leave another's capture whole" *
                                doctest::test_suite("threads")) {
  if (!is_on_gpu()) {
    return;
  }
  constexpr unsigned blocking = 0;
  void* captured = nullptr;
  call_driver("cuStreamCreate", &captured, blocking);
  static_cast<void>(HostGraph(captured, [&] {
    std::async(std::launch::async, [&] {
      void* const per_thread = reinterpret_cast<void*>(2); // NOLINT(performance-no-int-to-ptr)
      const Stream own = device.wrap_stream(per_thread);
      for (const int count : {4, 100'000, 3'000'000}) {
        const std::vector<int> values(count, count);
        CHECK((own.download<int>(own.upload(values)) == values));
      }
    }).get();
  }));
  call_driver("cuStreamDestroy_v2", captured);
}

TEST_CASE_FIXTURE(WithHost, "a host's graph keeps its kernel, and reports to the host's streams") {
  if (!is_on_gpu()) {
    return;
  }
  const std::shared_ptr<void> native = host_stream();
  const std::shared_ptr<int> at = host_memory({5});
  const std::shared_ptr<int> y = host_memory({0});
  const Stream unrelated = device.new_stream();
  const HostGraph graph(native.get(), [&] {
    const Stream wrapped = Device::open(device.name(), {.threads = 1}).wrap_stream(native.get());
    poke_at(wrapped, wrapped.wrap(at.get(), i32, {1}), wrapped.wrap(y.get(), i32, {1}));
  });
  device.trim();
  const Stream wrapped = device.wrap_stream(native.get());
  graph.launch();
  CHECK_NOTHROW(unrelated.synchronize());
  check_poke_fault(5, [&] { wrapped.synchronize(); });
  check_poke_fault(5, [&] { stream.synchronize(); }); // The fixture has taken its handle.
  CHECK_NOTHROW(wrapped.synchronize());
}

TEST_CASE_FIXTURE(WithHost, "every operation under every strategy can be captured") {
  const std::shared_ptr<void> native = host_stream();
  const Stream on = device.wrap_stream(native.get());
  const Tensor row = on.upload(std::vector<float>(64, 0.5F));
  const Tensor x = on.zeros(f32, {3, 64});
  std::vector<float> later(192);
  std::iota(later.begin(), later.end(), -90.0F);

  for (const ops::Operation* operation : ops::operations()) {
    std::vector<Tensor> operands(std::min<std::size_t>(operation->operand_count(), 6), row);
    std::vector<ops::NamedOption> options;
    operands.front() = x;
    if (operation->name() == "conv") {
      operands = {x.reshape({3, 8, 8}), row.reshape({8, 8, 1})};
    } else if (operation->name().ends_with("attention")) {
      operands = {x.reshape({1, 1, 24, 8}), row.reshape({1, 1, 8, 8}), row.reshape({1, 1, 8, 8}),
                  on.zeros(i32, {1, 1}), on.upload(std::vector{5})};
      operands.resize(operation->operand_count(), row);
    } else if (operation->name() == "attention_backward") {
      operands.assign(6, x.reshape({1, 1, 24, 8}));
      operands[4] = on.upload(std::vector<float>(24, 9e4F)).reshape({1, 1, 24});
    } else if (operation->name() == "concatenate") {
      operands = {x, x};
    } else if (operation->name() == "topk") {
      options.push_back({"k", std::int64_t{5}});
    } else if (std::set<std::string>{"take", "gather", "scatter", "index_add"}.contains(
                   operation->name())) {
      operands = {x.reshape({192}), on.upload(std::vector{5, 9, 5}), row.slice(0, 0, 3)};
      operands.resize(operation->operand_count(), row);
    }
    std::vector<std::string> strategies = operation->strategies();
    strategies.emplace_back();
    for (const std::string& strategy : strategies) {
      INFO(std::string(operation->name()), " under ", strategy);
      const ops::Choices choices{.strategy = strategy == "autotune" ? "" : strategy,
                                 .options = options};
      try {
        static_cast<void>(operation->describe(device, operands, choices));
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
      check(results.at(0), download(operation->run_all(on, operands, choices).at(0)));
    }
  }
}

} // namespace
} // namespace kiln::test

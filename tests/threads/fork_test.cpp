// A child that is forked while other threads are busy in Kiln can use `cpu` and `sim`.
#include "tests/support/fixtures.hpp"

#include <kiln/runtime/allocator.hpp>

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>

namespace kiln::test {
namespace {

/// A child that hangs is killed after a minute.
bool holds_in_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    try {
      _exit(work() ? 0 : 1);
    } catch (const std::exception& error) {
      std::fputs(error.what(), stderr);
      _exit(2);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

/// Its cubes meet in the stream's scratch memory.
Tensor split_sum(const Stream& stream, const Tensor& x) {
  return ops::sum(stream, x, SumStrategy::parse("one-shot:4"));
}

bool sums(const Stream& stream) {
  const Tensor x = stream.upload(std::vector(512, 3));
  return stream.download_as<int>(split_sum(stream, x)).front() == 3 * 512;
}

/// Each number gives other code.
bool maps(const Stream& stream, int number) {
  const Tensor y =
      ops::map(stream, [number](const Number& x) { return x + number; }, {stream.upload<int>({7})});
  return stream.download<int>(y).front() == 7 + number;
}

/// A child would wait for ever for a function's static that another thread had begun to make.
const Autotuner tuner("fill", {"1", "2"});

/// `meanwhile` runs in the launcher.
bool tunes(const Stream& stream, int key, const std::function<void()>& meanwhile) {
  const Tensor y = stream.zeros(i32, {2});
  const auto launch = [&](const Stream& on, std::string_view units,
                          std::span<const Tensor> outputs) {
    meanwhile();
    const Kernel fill{"fill", [](Scope& s, Out<Int> to) { to[s.absolute_pos()] = 4; }};
    fill.launch(on, Grid::covering(2, units == "1" ? 1 : 2), outputs[0]);
  };
  tuner.run(stream, {.layout = std::to_string(key)}, {&y, 1}, launch, Tuning::Always);
  return stream.download<int>(y) == std::vector{4, 4};
}

std::vector<std::string> host_devices() {
  std::vector<std::string> names{"sim"};
#ifdef KILN_TEST_HAS_CPU
  names.emplace_back("cpu");
#endif
  return names;
}

Device open_anew(const std::string& name) { return Device::open(name, {.cache_dir = ""}); }

/// Calls a function again and again on a thread of its own, while it lives.
class Busy {
public:
  explicit Busy(const std::function<bool(int)>& is_right)
      : verdict_(std::async(std::launch::async, [this, is_right] {
          bool all_right = true;
          for (int round = 0; !is_ending_; ++round) {
            all_right = is_right(round) && all_right;
          }
          return all_right;
        })) {}
  Busy(const Busy&) = delete;
  Busy& operator=(const Busy&) = delete;
  ~Busy() { // NOLINT(bugprone-exception-escape): a CHECK catches what it evaluates.
    is_ending_ = true;
    CHECK(verdict_.get());
  }

private:
  std::atomic<bool> is_ending_ = false;
  std::future<bool> verdict_;
};

/// It comes first, so that the forks also meet the loading of LLVM and the library's statics.
TEST_CASE("a child works while its parent launches, compiles, tunes and opens devices") {
  for (const std::string& name : host_devices()) {
    INFO(name);
    const Busy launching([&](int) { return sums(Device::open(name).stream()); });
    const Busy compiling([&](int round) { return maps(Device::open(name).stream(), round % 50); });
    const Busy opening([&](int) { return sums(Device::open(name, {.threads = 2}).stream()); });
    const Busy tuning([&](int round) { return tunes(open_anew(name).stream(), round, [] {}); });
    for (int round = 0; round < 12; ++round) {
      REQUIRE(holds_in_child([&] {
        const Stream old = Device::open(name).stream();
        return sums(old) && maps(old, round) && tunes(open_anew(name).stream(), round, [] {});
      }));
    }
  }
}

/// As many allocators do, it holds its lock across a fork. Its handler runs before that of Kiln.
class LockingAllocator final : public Allocator {
public:
  LockingAllocator() {
    const auto unlock = [] { mutex.unlock(); };
    pthread_atfork([] { mutex.lock(); }, unlock, unlock);
  }

  void* allocate(std::size_t bytes, void* /*stream*/) override {
    const std::scoped_lock lock(mutex);
    return operator new(bytes, std::align_val_t{alignment});
  }
  void deallocate(void* memory, std::size_t /*bytes*/, void* /*stream*/) noexcept override {
    const std::scoped_lock lock(mutex);
    operator delete(memory, std::align_val_t{alignment});
  }

private:
  static inline std::mutex mutex;
};

TEST_CASE("a fork does not wait for an allocator whose lock a fork handler holds") {
  const auto allocator = std::make_shared<LockingAllocator>();
  for (const std::string& name : host_devices()) {
    INFO(name);
    const Stream stream = Device::open(name, {.allocator = allocator}).stream();
    const auto allocates = [&] { return stream.empty(f32, {16}).size() == 16; };
    const Busy allocating([&](int) { return allocates(); });
    for (int round = 0; round < 30; ++round) {
      REQUIRE(holds_in_child(allocates));
    }
  }
}

#ifdef KILN_TEST_HAS_CPU // The simulator reports a wait that no unit could end.
TEST_CASE("a child can use a stream on which a kernel was running, and that kernel's graph") {
  const Kernel spin{"spin", [](Scope& s, Out<Int> flags) {
                      s.while_([&] { return atomic_add(flags[0], 0) == 0; },
                               [&] { atomic_max(flags[1], 1); });
                    }};
  const Stream stream = open_anew("cpu").stream();
  std::array<int, 2> flags{};
  const Tensor wrapped = stream.wrap(flags.data(), i32, {2});
  const Graph graph = stream.capture([&] { spin.launch(stream, Grid(2, 1), wrapped); });
  const auto spinning = std::async(std::launch::async, [&] { stream.replay(graph); });
  while (std::atomic_ref(flags[1]) == 0) {
    std::this_thread::yield();
  }
  CHECK(holds_in_child([&] {
    flags[0] = 1;
    stream.replay(graph);
    return sums(stream);
  }));
  std::atomic_ref(flags[0]).store(1);
  spinning.wait();
}
#endif

TEST_CASE("a child can use a stream that was being captured, and tune a key that was being tuned") {
  for (const std::string& name : host_devices()) {
    INFO(name);
    const Stream stream = open_anew(name).stream();
    const auto fork_from_within = [](const std::function<bool()>& work) {
      CHECK(std::async(std::launch::async, holds_in_child, work).get());
    };
    static_cast<void>(stream.capture([&] { fork_from_within([&] { return sums(stream); }); }));
    CHECK(tunes(stream, -1, [&] { fork_from_within([&] { return tunes(stream, -1, [] {}); }); }));
  }
}

} // namespace
} // namespace kiln::test

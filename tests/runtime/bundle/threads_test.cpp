// Who waits for a compile, and who does not. The tests hold NVRTC, so none depends on timing: where
// Kiln is at fault, a wait runs out.
#include "tests/runtime/bundle/fixture.hpp"

#include <condition_variable>
#include <future>
#include <latch>
#include <thread>

namespace kiln::test {
namespace {

constexpr std::chrono::seconds patience{60};

/// Holds the compile of each kernel whose name starts with "held", until it is told to let go.
struct HeldCompiles : Workshop {
  HeldCompiles() {
    nvrtc.fails = [this](std::string_view function, std::string_view source) {
      if (function == "nvrtcCompileProgram" && contains(source, "kiln_held")) {
        std::unique_lock lock(mutex);
        ++held;
        changed.notify_all();
        changed.wait_for(lock, 2 * patience, [&] { return is_released; });
      }
      return false;
    };
  }

  [[nodiscard]] bool comes_to_hold(int count) {
    std::unique_lock lock(mutex);
    return changed.wait_for(lock, patience, [&] { return held >= count; });
  }

  void release_and_join() {
    {
      const std::scoped_lock lock(mutex);
      is_released = true;
    }
    changed.notify_all();
    threads.clear();
  }

  /// Whether the work ends while the compiles are held.
  bool gets_past(const std::function<void()>& work) {
    std::packaged_task<void()> task(work);
    const std::future<void> done = task.get_future();
    threads.emplace_back(std::move(task));
    return done.wait_for(patience) == std::future_status::ready;
  }

  std::mutex mutex;
  std::condition_variable changed;
  int held = 0;
  bool is_released = false;
  std::vector<std::jthread> threads;
};

void fill_with(Scope& s, Out<Float> y, int value) { y[s.unit_pos()] = value; }

/// Whether a launch on a stream of its own fills a tensor with the value.
template <class Filling> bool fills(const Device& device, const Filling& kernel, int value) {
  const Stream stream = device.new_stream();
  const Tensor y = stream.zeros(f32, {2});
  kernel.launch(stream, Grid(1, 2), y, value);
  return stream.download<float>(y) == Floats(2, static_cast<float>(value));
}

TEST_CASE_FIXTURE(HeldCompiles, "threads that ask for the same kernel compile it once" *
                                    doctest::test_suite("threads")) {
  constexpr int count = 8;
  std::vector<Device> devices{compiling(uncached).device};
  SUBCASE("on one device") {}
  SUBCASE("on two that share a cache") {
    devices = {compiling(cached).device, compiling(cached).device};
  }
  std::atomic<int> right = 0;
  std::latch expanding(count);
  const Kernel kernel{"held", [&](Scope& s, Out<Float> y, int value) {
                        expanding.arrive_and_wait(); // So that every thread has missed.
                        fill_with(s, y, value);
                      }};
  for (int i = 0; i < count; ++i) {
    threads.emplace_back(
        [&, i] { right += fills(devices[i % devices.size()], kernel, 7) ? 1 : 0; });
  }
  CHECK(comes_to_hold(1));
  release_and_join();
  CHECK(right == count);
  CHECK(nvrtc.compiles == 1);
}

TEST_CASE_FIXTURE(HeldCompiles, "threads compile different variants of a kernel at once" *
                                    doctest::test_suite("threads")) {
  constexpr int count = 4;
  const Device device = compiling(cached).device;
  const Kernel kernel{"held", fill_with};
  std::atomic<int> right = 0;
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] { right += fills(device, kernel, i) ? 1 : 0; });
  }
  CHECK(comes_to_hold(count));
  release_and_join();
  CHECK(right == count);
}

TEST_CASE_FIXTURE(HeldCompiles, "threads launch what is cached while another variant compiles" *
                                    doctest::test_suite("threads")) {
  const Device device = compiling(cached).device;
  const Kernel kernel{"held", fill_with};
  is_released = true;
  CHECK(fills(device, kernel, 1));
  is_released = false;
  threads.emplace_back([&] { fills(device, kernel, 2); });
  CHECK(comes_to_hold(2));
  bool is_right = false;
  CHECK(gets_past([&] { is_right = fills(device, kernel, 1) && device.kernels().size() == 2; }));
  release_and_join();
  CHECK(is_right);
}

TEST_CASE_FIXTURE(HeldCompiles, "threads tune and launch while another contest is compiling" *
                                    doctest::test_suite("threads")) {
  cached.autotune = true;
  const Autotuner slow("slow", {"held", "900"});
  const Autotuner other("other", {"900", "600"});
  threads.emplace_back([&] { compiling(cached).run(slow); });
  CHECK(comes_to_hold(1));
  std::string winner;
  CHECK(gets_past([&] { winner = compiling(cached).run(other); }));
  release_and_join();
  CHECK(winner == "600");
}

TEST_CASE_FIXTURE(Workshop,
                  "threads fall back on a general plan at once" * doctest::test_suite("threads")) {
  build([](const Stream& stream) { static_cast<void>(ops::sum(stream, stream.empty(f32, {4}))); });
  const Device device = compiling(strict).device;
  std::atomic<int> right = 0;
  std::vector<std::jthread> threads;
  for (const int count : {4, 3001, 3001, 20000}) {
    threads.emplace_back([&, count] {
      const Stream stream = device.new_stream();
      const Tensor total = ops::sum(stream, stream.upload(Floats(count, 1)));
      right += stream.download<float>(total)[0] == static_cast<float>(count) ? 1 : 0;
    });
  }
  threads.clear();
  CHECK(right == 4);
}

} // namespace
} // namespace kiln::test

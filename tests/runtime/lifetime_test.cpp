// What is dropped is freed. `KILN_TEST_KERNELS` says how many kernels each long case makes.
#include "tests/runtime/footprint.hpp"
#include "tests/runtime/poking.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <future>
#include <iostream>
#include <numeric>

namespace kiln::test {
namespace {

/// More than a Kernel and a device keep between them.
constexpr int warm_count = 1000;

int full_count() {
  const char* asked = std::getenv("KILN_TEST_KERNELS");
  return asked == nullptr ? warm_count + 300 : std::stoi(asked);
}

struct Holdings {
  std::int64_t resident = status_bytes("VmRSS:");
  std::int64_t heap = static_cast<std::int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
  std::int64_t mappings = count_mappings();
};

/// Has all cores call `is_right` for each number up to `count`, and compares what the process then
/// holds with what it held after the first `warm`.
void check_flat(const std::string& what, int warm, int count,
                const std::function<bool(int)>& is_right) {
  const auto run = [&](int begin, int end) {
    std::atomic<int> next = begin;
    std::atomic<int> wrong = 0;
    std::vector<std::future<void>> threads(std::max(std::thread::hardware_concurrency(), 1U));
    for (std::future<void>& thread : threads) {
      thread = std::async(std::launch::async, [&] {
        for (int number = 0; (number = next++) < end;) {
          wrong += is_right(number) ? 0 : 1;
        }
      });
    }
    std::ranges::for_each(threads, &std::future<void>::get);
    CHECK(wrong == 0);
    Device::open().stream().synchronize(); // A GPU frees what dropped streams left at a wait.
    const Holdings now;
    std::cout << "after " << end << ' ' << what << ": resident " << now.resident << ", heap "
              << now.heap << ", mappings " << now.mappings << '\n';
    return now;
  };
  const Holdings before = run(0, warm);
  const Holdings after = run(warm, count);
  const char* sanitizer = std::getenv("KILN_TEST_SANITIZED");
  if (sanitizer == nullptr || *sanitizer == 0) { // A sanitizer holds freed memory.
    CHECK(after.resident - before.resident < 20'000'000);
    CHECK(after.mappings - before.mappings < 100);
  }
  // NVIDIA's driver keeps about 1 KB for each kernel that it has unloaded.
  const int bytes_each = Device::open().name().starts_with("cuda") ? 1500 : 20;
  CHECK(after.heap - before.heap < 1'000'000 + (bytes_each * (count - warm)));
}

Device open_uncached() { return Device::open("", {.cache_dir = ""}); }

/// Each number gives other code.
auto storing(int number) {
  return [number](Scope& /*s*/, Out<Int> y) { y[0] = number; };
}

template <class Storing> bool stores(const Stream& stream, const Storing& kernel, int number) {
  const Tensor y = stream.empty(i32, {1});
  kernel.launch(stream, Grid(1, 1), y);
  return stream.download<int>(y).front() == number;
}

/// The fixture only skips the test if the device is absent.
TEST_CASE_FIXTURE(OnDevice, "kernels that are made and dropped leave memory flat") {
  const Stream own = open_uncached().stream();
  check_flat("kernels", warm_count, full_count(),
             [&](int number) { return stores(own, Kernel{"store", storing(number)}, number); });
}

TEST_CASE_FIXTURE(OnDevice, "a map whose captured value keeps changing leaves memory flat") {
  const Stream own = open_uncached().stream();
  const Tensor x = own.upload<int>({7});
  check_flat("maps", warm_count, full_count(), [&](int number) {
    const Tensor y = ops::map(own, [number](const Number& value) { return value + number; }, {x});
    return own.download<int>(y).front() == 7 + number;
  });
}

TEST_CASE_FIXTURE(OnDevice, "devices that are opened and dropped leave memory flat") {
  check_flat("devices", 200, full_count() / 2, [](int number) {
    const Stream own = Device::open("", {.threads = 2}).stream();
    return own.download_as<int>(ops::sum(own, own.upload<int>({number, 1}))).front() == number + 1;
  });
}

TEST_CASE_FIXTURE(OnDevice, "faults that only a check takes leave memory flat") {
  const Stream own = device.new_stream();
  const Tensor at = own.upload<int>({5});
  const Tensor y = own.zeros(i32, {1});
  const auto heap_after = [&](int laps) {
    int thrown = 0;
    for (int lap = 0; lap < laps; ++lap) {
      try {
        poke_at(own, at, y);
        poll_for_fault(device);
      } catch (const Error& error) {
        thrown += error.kind() == ErrorKind::KernelFault ? 1 : 0;
      }
    }
    CHECK(thrown == laps);
    return Holdings().heap;
  };
  const std::int64_t before = heap_after(warm_count);
  CHECK(heap_after(5000) - before < 200'000);
}

/// A simulator makes programs quickly, and keeps them as any other device does.
struct Keeping : OnSim {
  void make_and_drop(int count) const {
    for (int number = 1; number <= count; ++number) {
      REQUIRE(stores(stream, Kernel{"other", storing(number)}, number));
    }
  }

  [[nodiscard]] std::int64_t count_named(const std::string& name) const {
    return std::ranges::count(device.kernels(), name, &CompiledKernel::name);
  }
};

TEST_CASE_FIXTURE(Keeping, "a device keeps the programs that were dropped last") {
  std::optional kept = Kernel{"kept", storing(-1)};
  CHECK(stores(stream, *kept, -1));
  make_and_drop(300);
  CHECK(count_named("other") == 128);
  kept.reset();
  make_and_drop(127);
  CHECK(count_named("kept") == 1);
  make_and_drop(128);
  CHECK(count_named("kept") == 0);
}

TEST_CASE_FIXTURE(Keeping, "a closure keeps a bounded number of variants, and remakes the rest") {
  int number = 0;
  const Kernel kernel{
      "changing", [&](Scope& /*s*/, Out<Int> y) { y[0] = number; }, {.warn_at_variants = 0}};
  for (int launch = 0; launch < 2 * warm_count; ++launch) {
    number = launch % warm_count;
    REQUIRE(stores(stream, kernel, number));
  }
  CHECK(count_named("changing") == 768 + 128);
}

TEST_CASE("a dry device keeps every program") {
  const Stream stream = Device::open("dry").stream();
  for (int number = 0; number < 300; ++number) {
    Kernel{"store", storing(number)}.launch(stream, Grid(1, 1), stream.empty(i32, {1}));
  }
  CHECK(stream.device().kernels().size() == 300);
}

TEST_CASE_FIXTURE(OnDevice, "a graph keeps the code of a kernel that has long been dropped") {
  const Stream own = open_uncached().stream();
  const Tensor y = own.zeros(i32, {1});
  const Graph graph =
      own.capture([&] { Kernel{"captured", storing(-1)}.launch(own, Grid(1, 1), y); });
  for (int number = 0; number < 140; ++number) {
    REQUIRE(stores(own, Kernel{"other", storing(number)}, number));
  }
  own.replay(graph);
  CHECK(own.download<int>(y).front() == -1);
}

TEST_CASE_FIXTURE(OnDevice, "a sparse view is downloaded in memory in proportion to the result") {
  constexpr std::int64_t columns = 250'000'000;
  constexpr std::size_t bytes = 2 * columns * sizeof(float);
  // The host's pages take no memory until they are touched.
  void* const pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(pages != MAP_FAILED);
  const Tensor x =
      is_gpu() ? stream.empty(f32, {2, columns}) : stream.wrap(pages, f32, {2, columns});
  for (const int row : {0, 1}) {
    const float value = static_cast<float>(row) + 0.5F;
    stream.upload_to(x.slice(0, row, row + 1).slice(1, 3, 4), std::as_bytes(std::span(&value, 1)));
  }
  std::ofstream("/proc/self/clear_refs") << 5; // It resets the peak.
  const std::int64_t before = status_bytes("VmHWM:");
  CHECK(stream.download<float>(x.slice(1, 3, 4)) == std::vector{0.5F, 1.5F});
  CHECK(stream.download<float>(x.slice(1, 3, 4).flip(0)) == std::vector{1.5F, 0.5F});
  CHECK(status_bytes("VmHWM:") - before < 20'000'000);
  munmap(pages, bytes);
}

TEST_CASE_FIXTURE(OnDevice, "a view that is downloaded in parts keeps its order") {
  constexpr int side = 160;
  std::vector<int> values(std::size_t{side} * side * side);
  std::iota(values.begin(), values.end(), 0);
  const Tensor cube = stream.upload(values, {side, side, side});
  const Tensor view = cube.slice(2, 1, side, 53).slice(1, 0, side, 7).flip(0).transpose();
  std::vector<int> expected;
  for (int k = 1; k < side; k += 53) {
    for (int j = 0; j < side; j += 7) {
      for (int i = side - 1; i >= 0; --i) {
        expected.push_back((((i * side) + j) * side) + k);
      }
    }
  }
  CHECK((stream.download<int>(view) == expected));
}

} // namespace
} // namespace kiln::test

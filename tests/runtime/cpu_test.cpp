// What is particular to the cpu device. The device suite and the random kernels test the rest.
#include "tests/support/fixtures.hpp"

#include <kiln/kiln.h>
#include <kiln/runtime/bundle.hpp>
#include <kiln/tensor_cores.hpp>
#include <kiln/testing.hpp>

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <filesystem>
#include <future>
#include <limits>

namespace kiln::test {
namespace {

struct OnCpu : Fixture {
  explicit OnCpu(const DeviceOptions& options = {.threads = 3})
      : Fixture(Device::open("cpu", options)) {}
};

void number_units(Scope& s, Out<Int> y) { y[s.absolute_pos()] = cast(s.absolute_pos(), i32); }

void check_numbering(const Fixture& on) {
  const Tensor y = on.stream.empty(i32, {40'000});
  Kernel{"number", number_units}.launch(on.stream, Grid(1000, 40), y);
  on.check(y, iota(y.size()));
}

TEST_CASE_FIXTURE(OnCpu, "a branch in a loop compiles after some units have returned") {
  const Kernel kernel{"late_branch",
                      [](Scope& s, In<Int> x, Out<Int> y) {
                        const Int unit = s.unit_pos();
                        const Int own = x[unit];
                        s.if_(own % 2 != 0, [&] { s.return_(); });
                        const Bool is_low = unit < 51;
                        for (const Int i : s.range(4)) {
                          s.if_(is_low, [&] { y[unit] = x[i]; }).else_([&] { y[unit] = x[unit]; });
                          y[64 + (i * 64) + unit] = own;
                        }
                      },
                      {.checked = false}};
  const Tensor y = stream.zeros(i32, {320});
  kernel.launch(stream, Grid(1, 64), upload(iota(64), i32), y);
  check(y, tabulate(320, [](auto i) { return (1 - (i % 2)) * (i < 51 ? 3 : i % 64); }));
}

TEST_CASE("the cpu has the threads that it is given, and any number gives the same result" *
          doctest::test_suite("threads")) {
  for (const int threads : {1, 2, 7}) {
    const OnCpu on({.threads = threads});
    CHECK(on.device.target().multiprocessors == threads);
    check_numbering(on);
  }
  for (const int threads : {0, -1, 1025}) {
    check_error(ErrorKind::InvalidArgument, "threads is " + std::to_string(threads),
                [&] { return Device::open("cpu", {.threads = threads}); });
  }
}

TEST_CASE("the C API passes the threads on" * doctest::test_suite("threads")) {
  KilnDeviceOptions options{};
  options.size = sizeof options;
  options.threads = 2000;
  KilnDevice* device = nullptr;
  CHECK(kiln_device_open("cpu", &options, &device) == KILN_INVALID_ARGUMENT);
  CHECK(contains(kiln_last_error(), "threads is 2000"));
}

TEST_CASE_FIXTURE(OnCpu, "several threads of the host launch on the cpu at once" *
                             doctest::test_suite("threads")) {
  std::vector<std::future<std::vector<float>>> sums(4);
  for (auto& sum : sums) {
    sum = std::async(std::launch::async, [&] {
      const Stream own = device.new_stream();
      return own.download<float>(ops::sum(own, own.upload(std::vector<float>(1 << 20, 1))));
    });
  }
  for (auto& sum : sums) {
    CHECK(sum.get() == std::vector<float>{1 << 20});
  }
}

/// Whether as many cubes as the target has multiprocessors can all wait for each other.
bool cubes_meet(const Fixture& on) {
  static const Kernel kernel{
      "meet", [](Scope& s, Out<Int> count) {
        atomic_add(count[0], 1);
        s.while_([&] { return atomic_load(count[0]) < cast(s.cube_count(), i32); }, [] {});
      }};
  const int cubes = on.device.target().multiprocessors;
  const Tensor count = on.stream.zeros(i32, {1});
  kernel.launch(on.stream, Grid(cubes, 1), count);
  return on.stream.download<int>(count)[0] == cubes;
}

TEST_CASE("a forked child runs all the cubes by itself, and can close the cpu") {
  std::optional<OnCpu> on(DeviceOptions{.threads = 40});
  REQUIRE(cubes_meet(*on));
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const bool have_met = cubes_meet(*on);
    on.reset();
    _exit(have_met ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE_FIXTURE(OnCpu, "a subscript from an unwritten local array stays in range") {
  const Kernel kernel{"unwritten", [](Scope& s, Out<Int> y) {
                        const Int place = s.local(u32, 2)[1] % 100;
                        const auto table = s.shared(i32, 100);
                        table[place] = 7;
                        s.barrier();
                        y[s.unit_pos()] = table[place];
                      }};
  const Tensor y = stream.empty(i32, {64});
  kernel.launch(stream, Grid(1, 64), y);
  check(y, Values(64, 7));
}

TEST_CASE("a kernel on the host rounds to nearest, whatever its caller has set") {
  const Kernel kernel{"add", [](Scope&, Out<Float> y) { y[0] += y[1]; }};
  for (const char* name : {"cpu", "sim"}) {
    const Fixture on(Device::open(name));
    const Tensor y = on.upload({1, 0x1p-30}, f32);
    std::fesetround(FE_UPWARD);
    kernel.launch(on.stream, Grid(1, 1), y);
    CHECK(std::fegetround() == FE_UPWARD);
    std::fesetround(FE_TONEAREST);
    on.check(y, {1, 0x1p-30});
  }
}

TEST_CASE_FIXTURE(OnCpu, "a range that breaks on an atomic lets the other planes run") {
  const Kernel kernel{"bounded_wait", [](Scope& s, Out<Int> y) {
                        s.if_(s.unit_pos() == 0, [&] {
                          for ([[maybe_unused]] const Int lap : s.range(1000)) {
                            s.if_(atomic_load(y[0]) != 0, [&] {
                              y[1] = 1;
                              s.break_();
                            });
                          }
                        });
                        s.if_(s.unit_pos() == 32, [&] { atomic_store(y[0], 1); });
                      }};
  const Tensor y = stream.zeros(i32, {2});
  kernel.launch(stream, Grid(1, 64), y);
  check(y, {1, 1});
}

TEST_CASE_FIXTURE(OnCpu,
                  "a range with an atomic keeps its vectors if only an inner loop ends early") {
  const Kernel kernel{"halvings", [](Scope& s, Out<Int> counts) {
                        for (const Int i : s.range(s.unit_pos(), 256, 32)) {
                          Var rest = i;
                          Var halvings = s.constant(0, i32);
                          s.while_([&] { return rest > 0; },
                                   [&] {
                                     s.if_(halvings == 3, [&] { s.break_(); });
                                     rest >>= 1;
                                     halvings += 1;
                                   });
                          atomic_add(counts[halvings], 1);
                        }
                      }};
  const Tensor counts = stream.zeros(i32, {4});
  kernel.launch(stream, Grid(1, 32), counts);
  check(counts, {1, 1, 2, 252});
  CHECK(contains(kernel.compile(device, Grid(1, 32), counts).llvm(), "<32 x i32>"));
}

TEST_CASE("a second cpu device finds a kernel on disk") {
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("kiln-cpu-" + std::to_string(getpid()));
  for (const Origin origin : {Origin::Compiled, Origin::Disk}) {
    const OnCpu on({.cache_dir = folder.string()});
    check_numbering(on);
    CHECK(on.device.kernels().back().stats().origin == origin);
  }
  std::filesystem::remove_all(folder);
}

TEST_CASE_FIXTURE(OnCpu, "a kernel for the cpu has LLVM IR, and one for a GPU has CUDA") {
  check_numbering(*this);
  const CompiledKernel kernel = device.kernels().back();
  CHECK(contains(kernel.llvm(), "<32 x i32>"));
  CHECK(contains(to_html({&kernel, 1}), "LLVM IR"));
  check_error(ErrorKind::InvalidArgument, "has no CUDA source", [&] { return kernel.cuda(); });
  check_error(ErrorKind::InvalidArgument, "has no CUDA source",
              [&] { return testing::cuda_matches(kernel, "absent.cu"); });
  check_error(ErrorKind::InvalidArgument, "has no PTX", [&] { return kernel.ptx(); });
  check_error(ErrorKind::InvalidArgument, "has no cubin", [&] { return kernel.cubin(); });
  check_error(ErrorKind::InvalidArgument, "has no count of registers",
              [&] { return testing::fits(kernel, {.registers = 32}); });

  const OnDry dry;
  Kernel{"number", number_units}.launch(dry.stream, Grid(1, 1), dry.stream.empty(i32, {1}));
  check_error(ErrorKind::InvalidArgument, "has no LLVM IR",
              [&] { return dry.device.kernels().back().llvm(); });
}

TEST_CASE_FIXTURE(OnCpu, "a kernel's name stays text in LLVM IR") {
  const Tensor y = stream.empty(i32, {2});
  Kernel{"a\"\n; define \\", number_units}.launch(stream, Grid(1, 2), y);
  check(y, {0, 1});
}

TEST_CASE_FIXTURE(OnCpu, "the cpu refuses what only a GPU has, as its target says") {
  for (int feature = 0; feature <= static_cast<int>(Feature::InlinePtx); ++feature) {
    CHECK_FALSE(device.target().has(static_cast<Feature>(feature)));
  }
  check_error(ErrorKind::InvalidKernel, "the cpu has no clusters", [&] {
    Kernel{"number", number_units}.launch(stream, Grid(2, 1, 2), stream.empty(i32, {2}));
  });
  check_error(ErrorKind::InvalidKernel, "the cpu has no tensor cores", [&] {
    const Kernel kernel{"mma", [](Scope& s) {
                          mma(s.constant(0, f16, 8), s.constant(0, f16, 4), s.constant(0, f32, 4));
                        }};
    kernel.launch(stream, Grid(1, 32));
  });
  check_error(ErrorKind::InvalidArgument, "only for GPUs",
              [&] { return BundleBuilder().device("cpu"); });
}

TEST_CASE_FIXTURE(OnCpu, "more checks add no branches, with whose square LLVM's time would grow") {
  const Kernel kernel{"window", [](Scope& s, In<Int> x, Out<Int> y, int taps) {
                        const Int i = s.absolute_pos();
                        for (int tap = 0; tap < taps; ++tap) {
                          y[i] += x[i + tap] + View(x)[{x[tap]}];
                        }
                      }};
  const Tensor x = stream.zeros(i32, {1024});
  const auto branches = [&](int taps) {
    const CompiledKernel compiled = kernel.compile(device, Grid(1, 64), x, x, taps);
    int count = 0;
    for (std::size_t at = 0; (at = compiled.llvm().find(" br ", at + 1)) != std::string::npos;) {
      ++count;
    }
    return count;
  };
  CHECK(branches(100) == branches(20));
}

TEST_CASE_FIXTURE(OnCpu, "a division that a CPU would trap on does not end the host program") {
  const Kernel kernel{"divide",
                      [](Scope& s, In<Int> a, In<Int> b, Out<Int> y) {
                        y[s.unit_pos()] = (a[s.unit_pos()] / b[s.unit_pos()]) ^ (a[0] % b[0]);
                        y[s.unit_pos()] &= 0;
                      },
                      {.checked = false}};
  for (const StorageType dtype : std::array<StorageType, 2>{i32, i64}) {
    const Real lowest = dtype == i32 ? std::numeric_limits<std::int32_t>::min()
                                     : std::numeric_limits<std::int64_t>::min();
    const Tensor y = upload({7, 7}, dtype);
    for (const Values& divisors : {Values{0, -1}, Values{-1, 0}}) {
      kernel.launch(stream, Grid(1, 2), upload({lowest, lowest}, dtype), upload(divisors, dtype),
                    y);
      check(y, {0, 0});
    }
  }
}

TEST_CASE_FIXTURE(OnCpu,
                  "the largest local arrays stay off the stack, and apart across a barrier") {
  constexpr std::int64_t length = 16384;
  const Kernel kernel{"locals", [](Scope& s, Out<Int> y) {
                        const auto own = s.local(i32, length);
                        for (const Int i : s.range(length)) {
                          own[i] = cast(i + s.unit_pos(), i32);
                        }
                        s.barrier();
                        y[s.unit_pos()] = own[s.unit_pos() * 3];
                      }};
  const Tensor y = stream.empty(i32, {256});
  kernel.launch(stream, Grid(1, 256), y);
  check(y, tabulate(256, [](auto i) { return 4 * i; }));
}

TEST_CASE_FIXTURE(OnCpu, "units read columns, up and down, however many a kernel has") {
  constexpr std::int64_t rows = 64;
  constexpr std::int64_t columns = 20;
  const Kernel kernel{"columns", [](Scope& s, In<Number> x, Out<Number> y) {
                        const Int row = s.unit_pos();
                        const View table = s.shared(x.dtype(), {rows, columns});
                        for (const Int column : s.range(columns)) {
                          table[{row, column}] = x[row * columns + column];
                        }
                        s.barrier();
                        for (std::int64_t column = 0; column < columns; ++column) {
                          y[row * columns + column] =
                              table[{row, column}] - table[{rows - 1 - row, column}];
                        }
                      }};
  const Values values = tabulate(rows * columns, [](auto i) { return i % 101; });
  const Values expected = tabulate(rows * columns, [&](auto i) {
    return values[i] - values[((rows - 1 - (i / columns)) * columns) + (i % columns)];
  });
  for (const StorageType dtype : std::array<StorageType, 4>{i8, f16, f32, f64}) {
    const Tensor y = stream.empty(dtype, {rows * columns});
    kernel.launch(stream, Grid(1, rows), upload(values, dtype), y);
    check(y, expected);
  }
}

TEST_CASE_FIXTURE(OnCpu, "a view's rows and columns need no gather or scatter") {
  const Kernel kernel{"turn", [](Scope& s, Out<Int> y) {
                        const View table = s.shared(i32, {32, 33});
                        const Int unit = s.unit_pos(Axis::X);
                        const Int row = s.unit_pos(Axis::Y);
                        table[{row, unit}] = cast(unit, i32);
                        s.barrier();
                        y[s.unit_pos()] = table[{unit, row}];
                      }};
  const Tensor y = stream.empty(i32, {1024});
  kernel.launch(stream, Grid(1, {32, 32}), y);
  check(y, tabulate(1024, [](auto i) { return i / 32; }));
  const std::string text = device.kernels().back().llvm();
  for (const char* slow : {"masked.gather", "masked.scatter", "units.end"}) {
    CHECK(!contains(text, slow));
  }
}

TEST_CASE_FIXTURE(OnCpu, "a barrier that no unit can reach is left out") {
  const Kernel kernel{"leaving", [](Scope& s, Out<Int> y) {
                        const Int i = s.absolute_pos();
                        const Bool is_first = s.cube_pos() == 0;
                        for (const Int lap : s.range(y.len())) {
                          y[i] = cast(lap + i, i32);
                          s.barrier();
                          s.if_(is_first, [&] { s.break_(); }).else_([&] { s.return_(); });
                          const Int old = y[i];
                          s.barrier();
                          y[i] = old + 1;
                        }
                      }};
  const Tensor y = stream.empty(i32, {128});
  kernel.launch(stream, Grid(2, 64), y);
  check(y, iota(128));
}

TEST_CASE_FIXTURE(OnCpu, "a tensor that ends at a page's edge is not read past it") {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  auto* const memory = static_cast<std::byte*>(
      mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(mprotect(memory + page, page, PROT_READ | PROT_WRITE) == 0);
  const Kernel kernel{"shift", [](Scope& s, In<Int> x, Out<Int> y) {
                        const Int i = s.unit_pos() - 3;
                        s.if_((i >= 0) & (i < x.len()), [&] { y[i] = x[i] + 1; });
                      }};
  for (const StorageType dtype : std::array<StorageType, 4>{u8, i16, i32, i64}) {
    for (std::byte* const data : {memory + page, memory + (2 * page) - (5 * size_of(dtype))}) {
      std::fill_n(data, 5 * size_of(dtype), std::byte{0});
      const Tensor x = stream.wrap(data, dtype, {5});
      kernel.launch(stream, Grid(1, 64), x, x);
      check(x, Values(5, 1));
    }
  }
  munmap(memory, 3 * page);
}

} // namespace
} // namespace kiln::test

// Each faulty kernel must be caught at its lines, and its mended twin must pass, on any schedule.
#include "tests/runtime/sim/faulty/faulty.hpp"
#include "tests/support/fixtures.hpp"

#include <algorithm>
#include <regex>
#include <set>

namespace kiln::test {
namespace {

constexpr std::uint64_t fault_seeds = 8;

std::set<std::string> lines_named_in(const std::string& report) {
  static const std::regex line(R"(\w+\.[ch]pp:\d+)");
  return {std::sregex_token_iterator(report.begin(), report.end(), line),
          std::sregex_token_iterator()};
}

TEST_CASE("a faulty kernel is reported with its lines and no others, whatever the seed") {
  for (std::uint64_t seed = 0; seed < fault_seeds; ++seed) {
    const Device device = Device::open("sim", {.simulator = {.seed = seed}});
    for (const FaultyKernel& kernel : faulty_kernels()) {
      INFO(kernel.name, " with seed ", seed);
      std::vector<std::string> marks;
      try {
        kernel.run(device, false, marks);
        FAIL_CHECK("nothing was reported");
      } catch (const Error& error) {
        const std::string report = error.what();
        INFO(report);
        CHECK(error.kind() == ErrorKind::KernelFault);
        CHECK(contains(report, "in kernel \"" + kernel.name + "\""));
        CHECK(contains(report, kernel.says));
        CHECK(std::ranges::count(marks, to_string(error.location())) > 0);
        CHECK((lines_named_in(report) == std::set(marks.begin(), marks.end())));
      }
    }
  }
}

TEST_CASE("a mended kernel is silent, whatever the seed") {
  for (std::uint64_t seed = 0; seed < fault_seeds; ++seed) {
    const Device device = Device::open("sim", {.simulator = {.seed = seed}});
    for (const FaultyKernel& kernel : faulty_kernels()) {
      INFO(kernel.name, " with seed ", seed);
      std::vector<std::string> marks;
      CHECK_NOTHROW(kernel.run(device, true, marks));
    }
  }
}

TEST_CASE("a race's report names the element, and each side's unit and line") {
  std::string write;
  std::string read;
  const Kernel kernel{"scan", [&](Scope& s, Out<Float> y) {
                        const Shared partial = s.shared(f32, 64, {.name = "partial"});
                        write = next_line();
                        s.if_(s.unit_pos() == 3, [&] { partial[32] = 1; });
                        read = next_line();
                        s.if_(s.unit_pos() == 40, [&] { y[0] = partial[32]; });
                      }};
  const Stream in_order = Device::open("sim", {.simulator = {.seed = 0}}).stream();
  const Tensor y = in_order.empty(f32, {1});
  kernel.compile(in_order.device(), Grid(1, 64), y);
  check_error(
      ErrorKind::KernelFault,
      read + R"(: in kernel "scan", race on element 32 of shared<f32> "partial": unit 40 of )" +
          "cube 0 reads it here, and unit 3 of cube 0 wrote it at " + write +
          ", with no barrier between",
      [&] { kernel.launch(in_order, Grid(1, 64), y); });
}

TEST_CASE_FIXTURE(OnSim, "a fault is reported even if its operands are constants") {
  const Tensor y = stream.zeros(i32, {4});
  const auto reported = [&](const std::string& says,
                            const std::function<Int(Scope&, Out<Int>)>& compute) {
    const Kernel kernel{"known", [&](Scope& s, Out<Int> out) { out[0] = compute(s, out); }};
    check_error(ErrorKind::KernelFault, says, [&] { kernel.launch(stream, Grid(1, 1), y); });
  };
  reported("overflows i32 in add",
           [](Scope& s, Out<Int>) { return s.constant(INT32_MAX, i32) + 1; });
  reported("overflows i32 in divide",
           [](Scope& s, Out<Int>) { return s.constant(INT32_MIN, i32) / -1; });
  reported("divides 7 by zero", [](Scope& s, Out<Int>) { return s.constant(7, i32) % 0; });
  reported("index 4 of", [](Scope&, Out<Int> out) { return out[4] + 0; });
  reported("index 2 is not in [0, 2)",
           [](Scope&, Out<Int> out) { return Int(View(out).slice(0, 2)[2]); });
}

TEST_CASE_FIXTURE(OnSim, "a shared array has no values even where an earlier one had its bytes") {
  const Kernel kernel{"reuse", [](Scope& s, Out<Int> y) {
                        const Shared first = s.shared(i32, 32);
                        first[s.unit_pos()] = 1;
                        s.barrier();
                        y[s.unit_pos()] = first[31 - s.unit_pos()];
                        s.barrier();
                        y[s.unit_pos()] += s.shared(i32, 32, {.name = "second"})[s.unit_pos()];
                      }};
  check_error(ErrorKind::KernelFault, R"(nothing has written element 0 of shared<i32> "second")",
              [&] { kernel.launch(stream, Grid(1, 32), stream.empty(i32, {32})); });
}

TEST_CASE_FIXTURE(OnSim, "units that all store the same value do not race") {
  const Kernel kernel{"found", [](Scope& s, In<Int> x, Out<Int> y) {
                        s.if_(x[s.absolute_pos()] % 7 == 0, [&] { y[0] = 1; });
                      }};
  const Tensor y = stream.zeros(i32, {1});
  kernel.launch(stream, Grid(4, 64), upload(iota(256), i32), y);
  check(y, {1});
}

TEST_CASE_FIXTURE(OnSim, "a plain access that an atomic's result steers follows what that read") {
  const auto left_by = [&](const std::function<void(Scope&, Out<Int>)>& finish) {
    const Tensor count = stream.zeros(i32, {1});
    Kernel{"last", finish}.launch(stream, Grid(4, 64), count);
    return download(count);
  };
  const auto reset_by_whole_cube = [](Scope& s, Out<Int> count) {
    const Shared ticket = s.shared(i32, 1);
    s.if_(s.unit_pos() == 0, [&] { ticket[0] = atomic_add(count[0], 1); });
    s.barrier();
    s.if_(ticket[0] == 3 && s.unit_pos() == 40, [&] { count[0] = 0; });
  };
  CHECK(left_by(reset_by_whole_cube) == Values{0});
  const auto others_return = [](Scope& s, Out<Int> count) {
    s.if_(atomic_add(count[0], 1) < 255, [&] { s.return_(); });
    count[0] *= 2;
  };
  CHECK(left_by(others_return) == Values{512});
  const auto one_waits = [](Scope& s, Out<Int> count) {
    Var seen = atomic_add(count[0], 1);
    s.if_(s.absolute_pos() == 0,
          [&] { s.while_([&] { return seen < 256; }, [&] { seen = atomic_load(count[0]); }); });
    s.barrier();
    s.if_(s.absolute_pos() == 40, [&] { count[0] += 1; });
  };
  CHECK(left_by(one_waits) == Values{257});
}

TEST_CASE_FIXTURE(OnSim, "a report counts unnamed parameters from 1") {
  const Kernel kernel{"stray", [](Scope& /*s*/, In<Int> x, Out<Int> y) { y[4] = x[0]; }};
  check_error(ErrorKind::KernelFault, "out<i32> parameter 2", [&] {
    kernel.launch(stream, Grid(1, 1), stream.zeros(i32, {1}), stream.zeros(i32, {1}));
  });
}

TEST_CASE_FIXTURE(OnSim, "what one launch leaves unwritten is uninitialised for the next") {
  const Kernel copy{"copy",
                    [](Scope& s, In<Int> x, Out<Int> y) { y[s.unit_pos()] = x[s.unit_pos()]; }};
  const Tensor middle = stream.empty(i32, {4});
  const Tensor y = stream.empty(i32, {4});
  copy.launch(stream, Grid(1, 3), upload({1, 2, 3}, i32), middle);
  check_error(ErrorKind::KernelFault, "nothing has written element 3",
              [&] { copy.launch(stream, Grid(1, 4), middle, y); });
  copy.launch(stream, Grid(1, 3), middle, y);
  check(y.slice(0, 0, 3), {1, 2, 3});
}

TEST_CASE_FIXTURE(OnSim, "a long loop that reads no new memory is no deadlock") {
  const Kernel kernel{"count", [](Scope& s, Out<Int> y) {
                        Var count = s.constant(0, i32);
                        s.while_([&] { return count + atomic_load(y[1]) < 20000; },
                                 [&] { count += 1; });
                        y[0] = count;
                      }};
  const Tensor y = stream.zeros(i32, {2});
  kernel.launch(stream, Grid(1, 1), y);
  check(y, {20000, 0});
}

} // namespace
} // namespace kiln::test

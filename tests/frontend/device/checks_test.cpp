// Checked launches. The simulator stops at a fault and the others go on, but their errors agree.
#include "tests/support/fixtures.hpp"

#include <limits>
#include <thread>

namespace kiln::test {
namespace {

constexpr int gather_line = __LINE__ + 3;
void gather_at(Scope& s, In<Int> x, In<Int> at, Out<Int> y) {
  const Int i = s.unit_pos();
  y[i] = x[at[i]];
}

constexpr int scatter_line = __LINE__ + 1;
void scatter_at(Scope& s, In<Int> at, Out<Int> y) { y[at[s.unit_pos()]] = 7; }

struct WithChecks : OnDevice {
  /// `work` and the wait after it must throw a fault with these words.
  void check_fault(const std::string& words, const std::function<void()>& work) const {
    check_error(ErrorKind::KernelFault, words, [&] {
      work();
      stream.synchronize();
    });
  }
  void scatter(const Tensor& at, const Tensor& y) const {
    scatter_kernel.launch(stream, Grid(1, at.size()), at, y);
  }

  const Kernel<decltype(scatter_at)> scatter_kernel{"scatter", scatter_at};
};

TEST_CASE_FIXTURE(WithChecks, "a read out of range names kernel, line, index and length") {
  const Kernel kernel{"gather", gather_at, {.parameter_names = {"x", "at", "y"}}};
  const Tensor x = upload({5, 6, 7}, i32);
  const Tensor y = upload({9, 9, 9}, i32);
  check_fault("checks_test.cpp:" + std::to_string(gather_line) +
                  R"(: in kernel "gather", unit 1 of cube 0 reads out of bounds: index 3 of )"
                  R"(in<i32> "x" is not in [0, 3))",
              [&] { kernel.launch(stream, Grid(1, 3), x, upload({2, 3, 0}, i32), y); });
  if (is_native()) {
    check(y, {7, 0, 5});
  }
  kernel.launch(stream, Grid(1, 3), x, upload({1, 1, 2}, i32), y);
  check(y, {6, 6, 7});
}

TEST_CASE_FIXTURE(WithChecks, "a write out of range is skipped, whatever the subscript's dtype") {
  const Tensor memory = stream.zeros(i32, {12});
  const std::vector<std::tuple<StorageType, Real, std::string>> subscripts{
      {i8, -1, "-1"},
      {u8, 4, "4"},
      {i32, std::numeric_limits<std::int32_t>::min(), "-2147483648"},
      {u32, 4294967295, "4294967295"},
      {i64, 4294967297, "4294967297"},
      {u64, std::numeric_limits<std::uint64_t>::max(), "18446744073709551615"}};
  for (const auto& subscript : subscripts) {
    check_fault("writes out of bounds: index " + std::get<2>(subscript) + " of", [&] {
      scatter(upload({std::get<1>(subscript)}, std::get<0>(subscript)), memory.slice(0, 4, 8));
    });
  }
  check(memory, Values(12, 0));
}

TEST_CASE_FIXTURE(WithChecks, "a reversed view is checked from its lowest subscript") {
  const Kernel kernel{"reversed", [](Scope&, Out<Int> y, Int index) {
                        y[0] = cast(y.stride(0), i32);
                        y[index] = 7;
                      }};
  const Tensor memory = stream.zeros(i32, {6});
  const Tensor y = memory.slice(0, 1, 5).flip(0);
  kernel.launch(stream, Grid(1, 1), y, -3);
  check_fault("is not in [-3, 1)", [&] { kernel.launch(stream, Grid(1, 1), y, -4); });
  check_fault("is not in [-3, 1)", [&] { kernel.launch(stream, Grid(1, 1), y, 1); });
  check_fault("index 4294967295 of", [&] { kernel.launch(stream, Grid(1, 1), y, 4294967295U); });
  check(memory, {0, 7, 0, 0, -1, 0});
}

TEST_CASE_FIXTURE(WithChecks, "shared memory, local arrays and atomics are checked too") {
  const Kernel kernel{"arrays", [](Scope& s, Out<Int> y, Int first, Int second, Int third) {
                        const auto tile = s.shared(i32, 4);
                        const auto own = s.local(i32, 2);
                        tile[first] = 1;
                        own[second] = tile[first];
                        atomic_add(y[third], own[second]);
                      }};
  const Tensor y = stream.zeros(i32, {1});
  const auto launch = [&](int first, int second, int third) {
    return [=, this, &kernel] { kernel.launch(stream, Grid(1, 1), y, first, second, third); };
  };
  check_fault("index 4 of the shared<i32>", launch(4, 0, 0));
  check_fault("index 2 of the local<i32>", launch(0, 2, 0));
  check_fault("index 1 of out<i32>", launch(0, 0, 1));
  launch(3, 1, 0)();
  check(y, {1});
}

void sum_windows(Scope& s, In<Int> x, Out<Int> y, int taps) {
  const Int i = s.unit_pos();
  const Shared<Int> staged = s.shared(i32, 40);
  s.if_(i != 1, [&] {
    for (int tap = 0; tap < taps; ++tap) {
      staged[x[i]] = x[i + tap] + x[tap];
      y[i] += staged[x[i]];
      View(y)[{i}] += 1;
      s.assert_(x[i + tap] >= 0, "not negative");
    }
  });
}

TEST_CASE_FIXTURE(WithChecks, "a kernel with hundreds of checks has the same results and faults") {
  const Kernel kernel{"windows", sum_windows};
  const Tensor y = stream.zeros(i32, {40});
  kernel.launch(stream, Grid(1, 40), upload(iota(89), i32), y, 50);
  check(y, tabulate(40, [](std::int64_t i) { return i == 1 ? 0 : (50 * (i + 1)) + 2450; }));
  check_fault("unit 39 of cube 0 reads out of bounds: index 88 of in<i32>",
              [&] { kernel.launch(stream, Grid(1, 40), upload(iota(88), i32), y, 50); });
  Values negative = iota(89);
  negative.back() = -1;
  check_fault(R"(unit 39 of cube 0 fails the assertion "not negative")",
              [&] { kernel.launch(stream, Grid(1, 40), upload(negative, i32), y, 50); });
}

TEST_CASE_FIXTURE(WithChecks, "an integer division by zero is a fault, in any lane") {
  const Kernel kernel{"divide", [](Scope& s, In<Int> x, Out<Int> y, int times) {
                        const Int i = s.unit_pos();
                        for (int k = times; k > 0; --k) {
                          s.if_(i != 0, [&] { y[i] = (k * 100) / x[i] + 5 % x[i]; });
                        }
                      }};
  for (const int lanes : {1, 2}) {
    for (const int times : {1, 40}) {
      const Tensor y = stream.zeros(i16, {4});
      const auto launch = [&](const Values& x) {
        kernel.launch(stream, Grid(1, 4 / lanes), upload(x, i16).vectorized(lanes),
                      y.vectorized(lanes), times);
      };
      launch({0, 1, -3, 7});
      check(y.slice(0, 2, 4), {-31, 19});
      check_fault("by zero; test the divisor first", [&] { launch({1, 1, 1, 0}); });
    }
  }
}

TEST_CASE_FIXTURE(WithChecks, "a search that runs off its tensor ends") {
  const Kernel kernel{"search", [](Scope& s, In<Int> x, Out<Int> y) {
                        Var at = s.constant(0, u32);
                        s.while_([&] { return x[at] != 7; }, [&] { at += 1; });
                        y[0] = at;
                      }};
  const Tensor y = stream.zeros(u32, {1});
  check_fault("index 3 of", [&] { kernel.launch(stream, Grid(1, 1), upload({1, 2, 3}, i32), y); });
  kernel.launch(stream, Grid(1, 1), upload({1, 2, 7}, i32), y);
  check(y, {2});
}

TEST_CASE_FIXTURE(WithChecks, "a million faulty units give one error") {
  const Kernel kernel{"flood", [](Scope& s, Out<Int> y) { y[s.absolute_pos() + 1] = 1; }};
  const Tensor y = stream.zeros(i32, {1});
  check_fault("is not in [0, 1)", [&] { kernel.launch(stream, Grid::covering(1 << 20), y); });
  check(y, {0});
}

TEST_CASE_FIXTURE(WithChecks, "each replay of a graph reports its own fault") {
  const Tensor at = upload({9}, i32);
  const Tensor y = stream.zeros(i32, {8});
  const Graph graph = stream.capture([&] { scatter(at, y); });
  const std::string line = "checks_test.cpp:" + std::to_string(scatter_line);
  check_fault(line, [&] { stream.replay(graph); });
  check_fault("index 9 of", [&] { stream.replay(graph); });
  scatter(upload({0}, i32), at); // The subscript is now 7.
  stream.replay(graph);
  check(y, {0, 0, 0, 0, 0, 0, 0, 7});
}

TEST_CASE_FIXTURE(WithChecks, "an event, a download and a check each find a fault") {
  const Tensor at = upload({1}, i32);
  const Tensor y = stream.zeros(i32, {1});
  const auto check_found_by = [&](const std::function<void()>& look) {
    check_error(ErrorKind::KernelFault, "index 1 of", [&] {
      scatter(at, y);
      look();
    });
    stream.synchronize();
    device.check();
  };
  check_found_by([&] { stream.record().synchronize(); });
  check_found_by([&] { static_cast<void>(download(y)); });
  check_found_by([&] {
    for (int tries = 0; tries < 60000; ++tries) {
      device.check();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
}

} // namespace
} // namespace kiln::test

// Positions, branches, loops and variables.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

/// Checks what `compute` gives in each unit of one cube.
void check_units(const Fixture& on, const Values& expected,
                 const std::function<Int(Scope&, Int)>& compute,
                 Location at = Location::current()) {
  const Kernel kernel{"units", [&](Scope& s, Out<Int> y) {
                        const Int result = compute(s, s.unit_pos());
                        y[s.unit_pos()] = cast(result, i64);
                      }};
  const Tensor y = on.stream.empty(i64, {std::ssize(expected)});
  kernel.launch(on.stream, Grid(1, y.size()), y);
  on.check(y, expected, {}, at);
}

constexpr std::array every_axis{Axis::X, Axis::Y, Axis::Z, Axis::All};

void write_positions(Scope& s, Out<Int> y) {
  std::vector<Int> facts{s.plane_pos(), s.unit_pos_in_plane()};
  for (const Axis axis : every_axis) {
    for (const Int& fact :
         {s.unit_pos(axis), s.cube_pos(axis), s.cube_count(axis), s.absolute_pos(axis)}) {
      facts.push_back(fact);
    }
  }
  for (int k = 0; k < std::ssize(facts); ++k) {
    y[s.absolute_pos() * std::ssize(facts) + k] = cast(facts[k], i32);
  }
}

TEST_CASE_FIXTURE(OnDevice, "positions on a 3-D grid count with x fastest" *
                                doctest::test_suite("by architecture")) {
  constexpr std::array cubes{2, 3, 4, 24};
  constexpr std::array units{5, 4, 3, 60};
  std::vector<int> expected;
  for (int cube = 0; cube < 24; ++cube) {
    for (int unit = 0; unit < 60; ++unit) {
      const std::array in_grid{cube % 2, cube / 2 % 3, cube / 6, cube};
      const std::array in_cube{unit % 5, unit / 5 % 4, unit / 20, unit};
      expected.insert(expected.end(), {unit / 32, unit % 32});
      for (std::size_t k = 0; k < every_axis.size(); ++k) {
        expected.insert(expected.end(),
                        {in_cube[k], in_grid[k], cubes[k], (in_grid[k] * units[k]) + in_cube[k]});
      }
    }
  }
  const Tensor y = stream.empty(i32, {std::ssize(expected)});
  Kernel{"positions", write_positions}.launch(stream, Grid({2, 3, 4}, {5, 4, 3}), y);
  check(y, Values(expected.begin(), expected.end()));
}

TEST_CASE_FIXTURE(OnDevice, "each unit takes its own side of nested branches") {
  const Values expected = tabulate(70, [](auto i) {
    if (i % 2 == 0) {
      return i % 3 == 0 ? 1 : 2;
    }
    return i > 40 ? 3 : 0;
  });
  check_units(*this, expected, [](Scope& s, Int i) -> Int {
    Var y = s.constant(0, i32);
    s.if_(i % 2 == 0, [&] { s.if_(i % 3 == 0, [&] { y = 1; }).else_([&] { y = 2; }); }).else_([&] {
      s.if_(i > 40, [&] { y = 3; });
    });
    return y;
  });
}

TEST_CASE_FIXTURE(OnDevice, "a branch that changes its own condition does not run the other side") {
  check_units(*this, {5, 5, 9, 9}, [](Scope& s, Int i) -> Int {
    Var y = i;
    s.if_(y < 2, [&] { y = 5; }).else_([&] { y = 9; });
    return y;
  });
}

TEST_CASE_FIXTURE(OnDevice, "each unit has its own trip count") {
  check_units(*this, tabulate(70, [](auto i) { return i * (i - 1) / 2; }),
              [](Scope& s, Int i) -> Int {
                Var total = s.constant(0, index_type);
                for (const Int k : s.range(i)) {
                  total += k;
                }
                return total;
              });
}

TEST_CASE_FIXTURE(OnDevice, "a range counts down by a negative step, and stops before its end") {
  check_units(*this, {741, 74, 74, 74, 7, 7, 7, 0, 0}, [](Scope& s, Int i) -> Int {
    Var digits = s.constant(0, index_type);
    for (const Int k : s.range(7, i, -3)) {
      digits = digits * 10 + k;
    }
    return digits;
  });
}

TEST_CASE_FIXTURE(OnDevice, "a step known only at run time may have either sign") {
  // The steps are -3, -1, 1 and 3. Each unit runs one of the two loops.
  check_units(*this, {52, 5432, 5678, 58}, [](Scope& s, Int i) -> Int {
    Var digits = s.constant(0, index_type);
    for (const int stop : {1, 9}) {
      for (const Int k : s.range(5, stop, i * 2 - 3)) {
        digits = digits * 10 + k;
      }
    }
    return digits;
  });
}

TEST_CASE_FIXTURE(OnDevice, "a counter has the dtype of its bounds") {
  check_units(*this, {8}, [](Scope& s, Int) -> Int {
    Var trips = s.constant(0, i32);
    for (const StorageType dtype : integer_dtypes) {
      const Scalar most = Scalar::from_bits(encode(highest(dtype), dtype), dtype);
      const Int stop = s.constant(most, dtype).as<Int>();
      for (const Int k : s.range(stop - 1, stop)) {
        trips += cast(k + 1 == stop, i32);
      }
    }
    return trips;
  });
}

TEST_CASE_FIXTURE(OnDevice, "a range reads its bounds once") {
  check_units(*this, {0, 2, 4, 6}, [](Scope& s, Int i) -> Int {
    Var stop = i;
    for ([[maybe_unused]] const Int k : s.range(stop)) {
      stop += 1;
    }
    return stop;
  });
}

TEST_CASE_FIXTURE(OnDevice, "a while loop runs until each unit's condition fails") {
  const Values expected = tabulate(50, [](auto i) {
    int steps = 0;
    for (auto n = i + 1; n != 1; n = n % 2 == 0 ? n / 2 : (3 * n) + 1) {
      ++steps;
    }
    return steps;
  });
  check_units(*this, expected, [](Scope& s, Int i) -> Int {
    Var n = i + 1;
    Var steps = s.constant(0, i32);
    s.while_([&] { return n != 1; },
             [&] {
               s.if_(n % 2 == 0, [&] { n /= 2; }).else_([&] { n = 3 * n + 1; });
               steps += 1;
             });
    return steps;
  });
}

TEST_CASE_FIXTURE(OnDevice, "a guard loads only where its condition holds") {
  const Kernel kernel{"guard", [](Scope& s, In<Float> x, Out<Float> y) {
                        const Int i = s.unit_pos();
                        y[i] = s.guard(i < x.len(), s.constant(-1, f32, 2), [&] { return x[i]; });
                      }};
  const Tensor y = stream.empty(f32, {8});
  kernel.launch(stream, Grid(1, 4), upload({1, 2, 3, 4}, f32).vectorized(2), y.vectorized(2));
  check(y, {1, 2, 3, 4, -1, -1, -1, -1});
}

TEST_CASE_FIXTURE(OnDevice, "&& and || skip a right side that would load out of bounds") {
  const Kernel kernel{"runs", [](Scope& s, In<Int> a, Out<Bool> starts, Out<Bool> goes_on) {
                        const Int i = s.unit_pos();
                        starts[i] = i == 0 || a[i - 1] != a[i];
                        goes_on[i] = i >= 0 && i + 1 < a.len() && a[i + 1] == a[i];
                      }};
  const Tensor starts = stream.empty(boolean, {3});
  const Tensor goes_on = stream.empty(boolean, {3});
  kernel.launch(stream, Grid(1, 3), upload({4, 4, 9}, i32), starts, goes_on);
  check(starts, {1, 0, 1});
  check(goes_on, {1, 0, 0});
}

TEST_CASE_FIXTURE(OnDevice, "&& and || skip the effects of their right side") {
  const Kernel kernel{"effects", [](Scope& s, Out<Int> counts) {
                        const Bool is_low = s.unit_pos() < 3;
                        static_cast<void>(is_low && atomic_add(counts[0], 1) >= 0);
                        static_cast<void>(is_low || atomic_add(counts[1], 1) >= 0);
                      }};
  const Tensor counts = stream.zeros(i32, {2});
  kernel.launch(stream, Grid(1, 10), counts);
  check(counts, {3, 7});
}

TEST_CASE_FIXTURE(OnDevice, "a Var declared in a loop starts afresh on each trip") {
  check_units(*this, {10}, [](Scope& s, Int) -> Int {
    Var total = s.constant(0, i32);
    for ([[maybe_unused]] const Int trip : s.range(5)) {
      Var t = s.constant(0, i32);
      t += 2;
      total += t;
    }
    return total;
  });
}

TEST_CASE_FIXTURE(OnDevice, "swap exchanges two variables on each trip") {
  check_units(*this, {0, 1, 1, 2, 3, 5, 8, 13}, [](Scope& s, Int i) -> Int {
    Var a = s.constant(0, i32);
    Var b = s.constant(1, i32);
    for ([[maybe_unused]] const Int trip : s.range(i)) {
      a += b;
      swap(a, b);
    }
    return a;
  });
}

TEST_CASE_FIXTURE(OnDevice, "assigning or reading a Var takes its value at that moment") {
  check_units(*this, {700, 711}, [](Scope& s, Int i) -> Int {
    Var a = i;
    Var b = s.constant(5, index_type);
    const Int before = a;
    b = a;
    a = 7;
    return a * 100 + b * 10 + before;
  });
}

TEST_CASE_FIXTURE(OnDevice, "the variables that vars makes are independent") {
  check_units(*this, {0, 123, 246}, [](Scope& s, Int i) -> Int {
    auto sums = vars(3, s.constant(0, i32));
    for ([[maybe_unused]] const Int trip : s.range(i)) {
      for (int k = 0; k < 3; ++k) {
        sums[k] += k + 1;
      }
    }
    return sums[0] * 100 + sums[1] * 10 + sums[2];
  });
}

TEST_CASE_FIXTURE(OnDevice, "every compound assignment updates an element") {
  const Kernel kernel{"update", [](Scope&, Out<Int> y) {
                        y[0] += 5;
                        y[1] -= 5;
                        y[2] *= 5;
                        y[3] /= 5;
                        y[4] %= 5;
                        y[5] &= 5;
                        y[6] |= 5;
                        y[7] ^= 5;
                        y[8] <<= 2;
                        y[9] >>= 2;
                      }};
  const Tensor y = upload(Values(10, 12), i32);
  kernel.launch(stream, Grid(1, 1), y);
  check(y, {17, 7, 60, 2, 2, 4, 13, 9, 48, 3});
}

TEST_CASE_FIXTURE(OnDevice, "a load stays on its side of a store") {
  const Kernel kernel{"order", [](Scope&, Out<Int> y) {
                        const Int before = y[0];
                        y[0] = 9;
                        const Int after = y[0];
                        y[1] = after;
                        y[2] = before;
                      }};
  const Tensor y = upload({4, 0, 0}, i32);
  kernel.launch(stream, Grid(1, 1), y);
  check(y, {9, 9, 4});
}

} // namespace
} // namespace kiln::test

// Reductions and scans of planes and cubes with the user's own combining function.
#include "tests/support/fixtures.hpp"

#include <algorithm>

namespace kiln::test {
namespace {

/// The map x -> scale * x + shift. Composing two does not commute, so it shows any wrong order.
template <class T> struct Affine {
  T scale;
  T shift;
};

template <class T> Affine<T> composed(const Affine<T>& first, const Affine<T>& second) {
  return {first.scale * second.scale, (first.shift * second.scale) + second.shift};
}

template <class T> Affine<T> map_of(const T& position) {
  return {(position * 2U) + 3U, (position * position) + 1U};
}

/// Twice, so that the second round reuses the shared memory of the first.
void compose_maps(Scope& s, Out<Int> y) {
  const View rows = y;
  const Affine<Int> identity{s.constant(1, u32), s.constant(0, u32)};
  const auto combine = [](const Affine<Int>& a, const Affine<Int>& b) { return composed(a, b); };
  for (const Int round : s.range(2)) {
    const Affine<Int> own = map_of(cast(s.unit_pos() + round, u32));
    int row = 0;
    for (const Affine<Int>& result :
         {plane_reduce(own, combine), plane_inclusive_scan(own, combine),
          plane_exclusive_scan(own, identity, combine), cube_reduce(own, combine),
          cube_inclusive_scan(own, combine), cube_exclusive_scan(own, identity, combine)}) {
      rows[{round, row++, s.unit_pos()}] = join({result.scale, result.shift});
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "reductions and scans of structs keep the order of the units") {
  for (const Dim3 shape : {Dim3(1), Dim3(45), Dim3(96), Dim3(50, 2, 2), Dim3(256), Dim3(1024)}) {
    const auto units = static_cast<std::uint32_t>(shape.count());
    INFO(units, " units");
    Values expected;
    for (std::uint32_t i = 0; i < 12 * units; ++i) {
      const std::uint32_t unit = i % units;
      const std::uint32_t row = i / units % 6;
      const std::uint32_t first = row < 3 ? unit / 32 * 32 : 0;
      const std::uint32_t end = row < 3 ? std::min(first + 32, units) : units;
      const std::uint32_t stop = std::array{end, unit + 1, unit}[row % 3];
      Affine<std::uint32_t> total{1, 0};
      for (std::uint32_t other = first; other < stop; ++other) {
        total = composed(total, map_of(other + (i / units / 6)));
      }
      expected.insert(expected.end(),
                      {static_cast<Real>(total.scale), static_cast<Real>(total.shift)});
    }
    const Tensor y = stream.empty(u32, {2, 6, 2 * shape.count()});
    Kernel{"compose_maps", compose_maps}.launch(stream, Grid(1, shape), y.vectorized(2));
    check(y, expected);
  }
}

TEST_CASE_FIXTURE(OnDevice, "a cube has sums, products, least and greatest values built in") {
  const Kernel kernel{"cube_folds", [](Scope& s, In<Number> x, Out<Number> y) {
                        const Number own = x[s.unit_pos()];
                        y[s.unit_pos()] =
                            join({cube_sum(own), cube_product(own), cube_min(own), cube_max(own),
                                  cube_inclusive_sum(own), cube_exclusive_sum(own)});
                      }};
  for (const auto& [dtype, units] :
       {std::pair<StorageType, std::int64_t>{i32, 20}, {f16, 77}, {f32, 512}}) {
    Values x(units, 1);
    x[3] = -3;
    x.back() = 5;
    Values expected;
    Real before = 0;
    for (const Real own : x) {
      expected.insert(expected.end(), {static_cast<Real>(units), -15, -3, 5, before + own, before});
      before += own;
    }
    const Tensor y = stream.empty(dtype, {6 * units});
    kernel.launch(stream, Grid(1, units), upload(x, dtype), y.vectorized(6));
    check(y, expected);
  }
}

struct Best {
  Float value;
  Int position;
};

void argmax_kernel(Scope& s, In<Float> x, Out<Float> value, Out<Int> position) {
  const Best own{x[s.absolute_pos()], s.unit_pos()};
  const Best best = cube_reduce(
      own, [](const Best& a, const Best& b) { return select(b.value > a.value, b, a); });
  s.if_(s.unit_pos() == 99, [&] {
    value[s.cube_pos()] = best.value;
    position[s.cube_pos()] = cast(best.position, i32);
  });
}

TEST_CASE_FIXTURE(OnDevice, "a struct of several dtypes finds each cube's first greatest value") {
  Values x = tabulate(300, [](auto i) { return -1 - (i % 17); });
  x[170] = x[140] = 9;
  x[299] = 3;
  const Tensor value = stream.empty(f16, {3});
  const Tensor position = stream.empty(i32, {3});
  Kernel{"argmax", argmax_kernel}.launch(stream, Grid(3, 100), upload(x, f16), value, position);
  check(value, {-1, 9, 3});
  check(position, {0, 40, 99});
}

TEST_CASE_FIXTURE(OnDevice, "a cube reduces and scans vectors lane by lane") {
  constexpr std::int64_t units = 160;
  const Kernel kernel{"vector_scan",
                      [](Scope& s, In<Float> x, Out<Float> totals, Out<Float> before) {
                        const Int i = s.unit_pos();
                        totals[i] = cube_reduce(x[i], std::plus{});
                        before[i] = cube_exclusive_scan(x[i], s.constant(0, f32), std::plus{});
                      }};
  const Tensor x =
      upload(tabulate(2 * units, [](auto i) { return i % 2 == 0 ? 1 : i / 2; }), f32).vectorized(2);
  const Tensor totals = stream.empty_like(x).vectorized(2);
  const Tensor before = stream.empty_like(x).vectorized(2);
  kernel.launch(stream, Grid(1, units), x, totals, before);
  const auto sum_before = [](std::int64_t unit, std::int64_t k) {
    return k == 0 ? unit : unit * (unit - 1) / 2;
  };
  check(totals, tabulate(2 * units, [&](auto i) { return sum_before(units, i % 2); }));
  check(before, tabulate(2 * units, [&](auto i) { return sum_before(i / 2, i % 2); }));
}

TEST_CASE_FIXTURE(OnDevice, "a scan combines no pair that is not part of its result") {
  // Adding any partial sum to itself would overflow.
  const Kernel kernel{"near_overflow", [](Scope& s, In<Int> x, Out<Int> y) {
                        y[s.unit_pos()] = cube_inclusive_scan(x[s.unit_pos()], std::plus{});
                      }};
  Values x(75, 1);
  x[0] = highest(i32) - 74;
  const Tensor y = stream.empty(i32, {75});
  kernel.launch(stream, Grid(1, 75), upload(x, i32), y);
  check(y, tabulate(75, [&](auto i) { return x[0] + i; }));
}

} // namespace
} // namespace kiln::test

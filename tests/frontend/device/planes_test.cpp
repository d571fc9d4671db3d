// Shuffles, votes, reductions and scans within a plane, short planes too.
#include "tests/support/fixtures.hpp"

#include <numeric>

namespace kiln::test {
namespace {

void shuffle_kernel(Scope& s, In<Number> x, Out<Number> y) {
  const Int i = s.unit_pos();
  const Number own = x[i];
  int row = 0;
  for (const Number& result :
       {plane_shuffle(own, 3), plane_shuffle(own, i * 7), plane_shuffle_xor(own, 5),
        plane_shuffle_up(own, 2), plane_shuffle_down(own, s.constant(35, i32)),
        plane_shuffle_down(own, i % 4)}) {
    y[i + s.cube_dim().count() * row++] = result;
  }
}

void check_shuffles(const Fixture& on, StorageType dtype, int lanes, int units) {
  INFO(units, " units, ", lanes, " lanes");
  // The top byte varies too, so that both halves of a wide value must travel.
  const Values x = tabulate(std::int64_t{units} * lanes, [&](std::uint64_t i) {
    return dtype == boolean ? i % 3 % 2 : decode(i * 0x0101010101010101, dtype);
  });
  Values expected;
  for (int row = 0; row < 6; ++row) {
    for (int unit = 0; unit < units; ++unit) {
      const int own = unit % 32;
      const int first = unit - own;
      const int asked =
          std::array{3, unit * 7 % 32, own ^ 5, own - 2, own + 3, own + (own % 4)}[row];
      const int source = asked >= 0 && asked < std::min(32, units - first) ? first + asked : unit;
      for (int k = 0; k < lanes; ++k) {
        expected.push_back(x[(source * lanes) + k]);
      }
    }
  }
  const Tensor y = on.stream.empty(dtype, {std::ssize(expected)});
  Kernel{"shuffles", shuffle_kernel}.launch(
      on.stream, Grid(1, units), on.upload(x, dtype).vectorized(lanes), y.vectorized(lanes));
  on.check(y, expected);
}

TEST_CASE_FIXTURE(OnDevice, "shuffles move every dtype within a plane" *
                                doctest::test_suite("by architecture")) {
  for (const StorageType dtype : all_dtypes) {
    check_shuffles(*this, dtype, 1, 64);
  }
  check_shuffles(*this, f16, 3, 32);
}

TEST_CASE_FIXTURE(OnDevice, "a shuffle from beyond a short plane gives the unit's own value") {
  check_shuffles(*this, i32, 1, 45);
  check_shuffles(*this, f64, 2, 45);
}

void check_plane_sum(const Fixture& on, StorageType dtype, Dim3 units) {
  const Kernel kernel{"plane_sum", [](Scope& s, In<Number> x, Out<Number> y) {
                        y[s.unit_pos()] = plane_sum(x[s.unit_pos()]);
                      }};
  const std::int64_t count = units.count();
  const Values x = tabulate(count, [](auto i) { return (i % 5) + (i / 32); });
  const Tensor y = on.stream.empty(dtype, {count});
  kernel.launch(on.stream, Grid(1, units), on.upload(x, dtype), y);
  on.check(y, tabulate(count, [&](auto i) {
             const std::int64_t first = i - (i % 32);
             return std::accumulate(x.begin() + first, x.begin() + std::min(first + 32, count),
                                    Real{0});
           }));
}

TEST_CASE_FIXTURE(OnDevice, "plane_sum gives each unit the total of its plane") {
  for (const StorageType dtype :
       std::array<StorageType, 8>{i8, u16, i32, u64, f16, bf16, f32, f64}) {
    check_plane_sum(*this, dtype, 64);
  }
  check_plane_sum(*this, f32, {8, 4, 2});
}

TEST_CASE_FIXTURE(OnDevice, "plane_sum counts only the units that a short plane has") {
  check_plane_sum(*this, i32, 45);
  check_plane_sum(*this, f64, {5, 9});
  check_plane_sum(*this, f32, 1);
}

/// Checks each row that `compute` gives in one cube, against `expected(row, unit)`.
void check_plane_rows(const Fixture& on, std::int64_t units, StorageType dtype, std::int64_t rows,
                      const std::function<std::vector<Number>(Scope&)>& compute,
                      const std::function<Real(std::int64_t, std::int64_t)>& expected) {
  INFO(units, " units");
  const Kernel kernel{"plane_rows", [&](Scope& s, Out<Number> y) {
                        std::int64_t row = 0;
                        for (const Number& result : compute(s)) {
                          y[s.unit_pos() + units * row++] = cast(result, dtype);
                        }
                      }};
  const Tensor y = on.stream.empty(dtype, {rows * units});
  kernel.launch(on.stream, Grid(1, units), y);
  on.check(y, tabulate(y.size(), [&](auto i) { return expected(i / units, i % units); }));
}

TEST_CASE_FIXTURE(OnDevice, "votes count only the units that a plane has" *
                                doctest::test_suite("by architecture")) {
  for (const std::int64_t units : {1, 45, 96}) {
    const auto vote = [](Scope& s) -> std::vector<Number> {
      const Int i = s.unit_pos();
      return {plane_ballot(i % 3 == 0), plane_all(i != 7),      plane_any(i == 44),
              s.plane_elect(),          plane_broadcast(i * 2), plane_broadcast(i, 5)};
    };
    check_plane_rows(*this, units, i64, 6, vote, [&](std::int64_t row, std::int64_t unit) {
      const std::int64_t first = unit / 32 * 32;
      const std::int64_t end = std::min(first + 32, units);
      std::int64_t ballot = 0;
      for (std::int64_t other = first; other < end; ++other) {
        ballot |= other % 3 == 0 ? std::int64_t{1} << (other - first) : 0;
      }
      const auto has = [&](std::int64_t other) { return other >= first && other < end; };
      return std::array<std::int64_t, 6>{ballot,          has(7) ? 0 : 1,
                                         has(44) ? 1 : 0, unit == first ? 1 : 0,
                                         first * 2,       has(first + 5) ? first + 5 : unit}[row];
    });
  }
}

TEST_CASE_FIXTURE(OnDevice, "a plane's reductions and scans count only the units that it has") {
  for (const StorageType dtype : std::array<StorageType, 3>{i32, f16, f64}) {
    for (const std::int64_t units : {45, 64}) {
      const auto fold = [&](Scope& s) -> std::vector<Number> {
        const Number x = cast(-1 - s.unit_pos(), dtype);
        return {plane_max(x),
                plane_min(x),
                plane_product(s.constant(1, dtype)),
                plane_product(cast(select(s.unit_pos() % 16 == 3, s.constant(2, i32), 1), dtype)),
                plane_inclusive_sum(x),
                plane_exclusive_sum(x)};
      };
      check_plane_rows(
          *this, units, dtype, 6, fold, [&](std::int64_t row, std::int64_t unit) {
            const std::int64_t first = unit / 32 * 32;
            const std::int64_t end = std::min(first + 32, units);
            const auto sum_before = [&](std::int64_t stop) {
              return (first - stop) * (first + stop + 1) / 2;
            };
            return std::array<std::int64_t, 6>{
                -1 - first,      -end, 1, end - first > 19 ? 4 : 2, sum_before(unit + 1),
                sum_before(unit)}[row];
          });
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "one plane can exchange values while the others skip the branch") {
  const auto compute = [](Scope& s) -> std::vector<Number> {
    Var total = s.unit_pos();
    s.if_(s.plane_pos() == 1, [&] { total = plane_sum(total); });
    return {total};
  };
  check_plane_rows(*this, 77, i32, 1, compute, [](std::int64_t, std::int64_t unit) {
    return unit / 32 == 1 ? std::int64_t{16} * (32 + 63) : unit;
  });
}

TEST_CASE_FIXTURE(OnDevice, "after a plane barrier, a plane's units see each other's writes") {
  const auto compute = [](Scope& s) -> std::vector<Number> {
    const Shared staged = s.shared(index_type, 46);
    staged[s.unit_pos()] = s.unit_pos() * 3;
    s.plane_barrier();
    return {staged[s.unit_pos() ^ 1]};
  };
  check_plane_rows(*this, 46, i32, 1, compute,
                   [](std::int64_t, std::int64_t unit) { return (unit ^ 1) * 3; });
}

} // namespace
} // namespace kiln::test

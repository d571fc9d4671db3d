// Each is its definition, in long double.
#include "tests/kernels/reduce_oracle.hpp"

#include <cmath>
#include <numeric>

namespace kiln::test {
namespace {

/// The first NaN, or else the first element that is greatest once multiplied by `sign`.
std::size_t best_position(const Values& row, int sign) {
  std::size_t best = 0;
  for (std::size_t i = 1; i < row.size() && !std::isnan(row[best]); ++i) {
    best = std::isnan(row[i]) || sign * row[i] > sign * row[best] ? i : best;
  }
  return best;
}

template <class Term> Real sum_over(const Values& row, const Term& term) {
  return std::transform_reduce(row.begin(), row.end(), 0.0L, std::plus{}, term);
}

} // namespace

std::vector<Values> rows_of(const Values& values, const Dims& shape, const Dims& axes) {
  const auto is_kept = [&](int axis) {
    return !axes.empty() &&
           std::ranges::count(axes, axis) + std::ranges::count(axes, axis - shape.size()) == 0;
  };
  std::int64_t outputs = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    outputs *= is_kept(axis) ? shape[axis] : 1;
  }
  std::vector<Values> rows(outputs);
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    std::int64_t row = 0;
    std::int64_t weight = 1;
    std::int64_t rest = i;
    for (int axis = shape.size() - 1; axis >= 0; rest /= shape[axis--]) {
      if (is_kept(axis)) {
        row += rest % shape[axis] * weight;
        weight *= shape[axis];
      }
    }
    rows[row].push_back(values[i]);
  }
  return rows;
}

Real reduced(ReduceOp op, const Values& row) {
  const auto count = static_cast<Real>(row.size());
  const Real sum = sum_over(row, std::identity{});
  const Real nonzero = sum_over(row, [](Real x) { return x != 0 ? 1 : 0; });
  switch (op) {
  case ReduceOp::Sum: return sum;
  case ReduceOp::Prod: return std::accumulate(row.begin(), row.end(), 1.0L, std::multiplies{});
  case ReduceOp::Mean: return sum / count;
  case ReduceOp::Min: return row[best_position(row, -1)];
  case ReduceOp::Max: return row[best_position(row, 1)];
  case ReduceOp::MaxAbs:
    return std::max(std::abs(reduced(ReduceOp::Max, row)), std::abs(reduced(ReduceOp::Min, row)));
  case ReduceOp::ArgMin: return static_cast<Real>(best_position(row, -1));
  case ReduceOp::ArgMax: return static_cast<Real>(best_position(row, 1));
  case ReduceOp::Any: return nonzero > 0 ? 1 : 0;
  case ReduceOp::All: return nonzero == count ? 1 : 0;
  case ReduceOp::Var:
    return sum_over(row, [&](Real x) { return std::pow(x - (sum / count), 2); }) / count;
  case ReduceOp::LogSumExp: break;
  }
  return std::log(sum_over(row, [](Real x) { return std::exp(x); }));
}

Values reduced(ReduceOp op, const Values& values, const Dims& shape, const Dims& axes) {
  const std::vector<Values> rows = rows_of(values, shape, axes);
  return tabulate(std::ssize(rows), [&](auto i) { return reduced(op, rows[i]); });
}

std::vector<KernelReduceStrategy> all_routines() {
  using enum ReduceRoutine;
  const auto specific = KernelReduceStrategy::Specific;
  return {specific(Unit), specific(Plane), specific(Cube), specific(Split)};
}

Values scattered(std::int64_t count) {
  return tabulate(count, [](std::int64_t i) { return (((i * i / 3) + (7 * i)) % 61) - 30; });
}

} // namespace kiln::test

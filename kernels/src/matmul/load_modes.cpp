// Chooses the routine for two stored factors, and how each of them reaches its kernel.
#include "kernels/src/matmul/loaders.hpp"
#include "kernels/src/matmul/planning.hpp"
#include "kernels/src/matmul/products.hpp"

#include <kiln/runtime/layout.hpp>

#include <fmt/core.h>

namespace kiln::detail::matmul {
namespace {

/// With a shorter k, adding across the units takes `dots` longer than its products do.
constexpr std::int64_t least_dots_depth = 128;
/// With more rows, `panels` uses each copied element often enough.
constexpr std::int64_t most_dots_rows = 20;

bool lies_along_k(const Tensor& factor) {
  return factor.shape()[-2] == 1 || (factor.shape()[-1] > 1 && std::abs(factor.strides()[-1]) <=
                                                                   std::abs(factor.strides()[-2]));
}

LoadMode load_mode_in(const Planning& planning, const Tensor& factor, MatrixOrder order,
                      int lanes) {
  const bool has_vectors =
      planning.constraints.lanes != 1 && factor.size() > 0 &&
      allows_vector(order == MatrixOrder::RowMajor ? factor : swapped(factor), lanes);
  return {.order = order, .lanes = has_vectors ? lanes : 1};
}

MatrixOrder order_of(const Tensor& factor) {
  return lies_along_k(factor) ? MatrixOrder::RowMajor : MatrixOrder::ColumnMajor;
}

/// A factor is repacked if TMA cannot take it.
LoadMode tma_load_mode(const Tensor& factor) {
  if (allows_tma_load(factor)) {
    return {};
  }
  if (size_of(factor.dtype()) == 2 && allows_tma_load(swapped(factor))) {
    return {.order = MatrixOrder::ColumnMajor};
  }
  return {.is_repacked = true};
}

LoadMode mma_load_mode(const Planning& planning, const Tensor& factor, std::int64_t uses) {
  const int lanes = lanes_in_piece(planning.dtype);
  const MatrixOrder order = size_of(factor.dtype()) == 2 ? order_of(factor) : MatrixOrder::RowMajor;
  const LoadMode direct = load_mode_in(planning, factor, order, lanes);
  const bool pays = uses >= uses_to_repack && !planning.constraints.lanes && factor.size() > 0;
  return direct.lanes == 1 && pays ? LoadMode{.lanes = lanes, .is_repacked = true} : direct;
}

LoadMode fma_load_mode(const Planning& planning, const Tensor& factor) {
  return load_mode_in(planning, factor, order_of(factor),
                      lanes_in_piece(sum_dtype(planning.dtype)));
}

/// `dots` takes a factor whose elements are neighbours along k, or else a copy.
LoadMode dots_load_mode(const Tensor& factor) {
  return {.is_repacked = factor.strides()[-1] != 1 && factor.size() > 0};
}

Plan plan_few_rows(const Planning& planning, const Problem& problem) {
  const int lanes = lanes_in_piece(planning.dtype);
  const MatrixOrder order = order_of(problem.b);
  if (order == MatrixOrder::RowMajor && load_mode_in(planning, problem.a, order, lanes).lanes > 1) {
    const LoadMode both = load_mode_in(planning, problem.b, order, lanes);
    return plan_by_units(planning, Routine::Thin, both, both);
  }
  return plan_by_units(planning, Routine::Thin, {}, {.order = order});
}

Plan plan_boxes(const Planning& planning, const Problem& problem) {
  const int line = line_elements(planning.dtype);
  Plan plan = plan_wgmma(planning, {.depth = line});
  plan.a = tma_load_mode(problem.a);
  plan.b = tma_load_mode(problem.b);
  planning.require(plan.b.order == MatrixOrder::RowMajor || plan.tiling.n % line == 0,
                   "its n is a multiple of 64 where the second factor lies across k");
  return plan;
}

Routine choose_routine(const Planning& planning, const Problem& problem) {
  const Extents& extents = planning.extents;
  if (planning.target.is_cpu() && planning.constraints.lanes.value_or(1) == 1) {
    // Turning a factor that lies along k into a panel costs more than a few rows of products.
    return extents.m <= most_dots_rows && extents.k >= least_dots_depth &&
                   !dots_load_mode(problem.b).is_repacked
               ? Routine::Dots
               : Routine::Panels;
  }
  if (planning.obstacle_to_wgmma().empty()) {
    const bool a_pays = extents.n >= uses_to_repack || !tma_load_mode(problem.a).is_repacked;
    const bool b_pays = extents.m >= uses_to_repack || !tma_load_mode(problem.b).is_repacked;
    if (a_pays && b_pays && !planning.constraints.lanes) {
      return Routine::Wgmma;
    }
  }
  if (extents.m <= (planning.has_tensor_cores() ? thin_rows : few_rows)) {
    return Routine::Thin;
  }
  return planning.has_tensor_cores() ? Routine::Mma : Routine::Fma;
}

Plan plan_routine(const Planning& planning, const Problem& problem, Routine routine) {
  switch (routine) {
  case Routine::Wgmma: return plan_boxes(planning, problem);
  case Routine::Mma:
    return plan_by_units(planning, routine, mma_load_mode(planning, problem.a, planning.extents.n),
                         mma_load_mode(planning, problem.b, planning.extents.m));
  case Routine::Fma:
    return plan_by_units(planning, routine, fma_load_mode(planning, problem.a),
                         fma_load_mode(planning, problem.b));
  case Routine::Panels: return plan_panels(planning, order_of(problem.a), order_of(problem.b));
  case Routine::Dots:
    return plan_dots(planning, dots_load_mode(problem.a), dots_load_mode(problem.b));
  default: return plan_few_rows(planning, problem);
  }
}

} // namespace

Plan plan_stored(const Planning& planning, const Problem& problem, std::optional<Routine> routine) {
  const Plan plan =
      plan_routine(planning, problem, routine ? *routine : choose_routine(planning, problem));
  if (const std::optional<int> lanes = planning.constraints.lanes) {
    planning.require(plan.a.lanes == lanes && plan.b.lanes == lanes,
                     fmt::format("it would load vectors of {} and {}, not {}", plan.a.lanes,
                                 plan.b.lanes, *lanes));
  }
  return plan;
}

} // namespace kiln::detail::matmul

// Chooses the routine for two stored factors, and how each of them reaches its kernel.
#include "kernels/src/matmul/matrix.hpp"
#include "kernels/src/matmul/planning.hpp"

#include <kiln/runtime/layout.hpp>

#include <fmt/core.h>

namespace kiln::detail::matmul {
namespace {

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

/// The tensor cores transpose only numbers of 16 bits. Units read f64 for them.
bool may_lie_across_k(StorageType dtype) { return size_of(dtype) == 2 || dtype == f64; }

/// A factor is repacked if TMA cannot take it.
LoadMode tma_load_mode(const Tensor& factor, Routine routine) {
  if (allows_tma_load(factor)) {
    return {};
  }
  if ((routine == Routine::TmaFma || may_lie_across_k(factor.dtype())) &&
      allows_tma_load(swapped(factor))) {
    return {.order = MatrixOrder::ColumnMajor};
  }
  return {.is_repacked = true};
}

BoxFeeds feeds_of(const Problem& problem, Routine routine) {
  return {tma_load_mode(problem.a, routine), tma_load_mode(problem.b, routine)};
}

LoadMode mma_load_mode(const Planning& planning, const Tensor& factor, std::int64_t uses) {
  const int lanes = gathered_lanes(planning.dtype);
  const MatrixOrder order =
      may_lie_across_k(factor.dtype()) ? order_of(factor) : MatrixOrder::RowMajor;
  const LoadMode direct = load_mode_in(planning, factor, order, lanes);
  const bool pays = uses >= uses_to_repack && !planning.constraints.lanes && factor.size() > 0;
  return direct.lanes < lanes && pays ? LoadMode{.lanes = lanes, .is_repacked = true} : direct;
}

LoadMode fma_load_mode(const Planning& planning, const Tensor& factor) {
  return load_mode_in(planning, factor, order_of(factor), gathered_lanes(planning.dtype));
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

bool suits_tma(const Planning& planning, const Problem& problem) {
  const Routine routine = planning.routine_with_tma();
  if (!planning.obstacle_to(routine).empty() || planning.constraints.lanes) {
    return false;
  }
  const Extents& extents = planning.extents;
  const auto [a, b, depth, overlap] = feeds_of(problem, routine);
  // Without wgmma, a tile of 16 rows takes longer over a few than memory does.
  const bool is_thin =
      routine != Routine::Wgmma && extents.m <= thin_rows && b.order == MatrixOrder::RowMajor;
  return !is_thin && (extents.n >= uses_to_repack || !a.is_repacked) &&
         (extents.m >= uses_to_repack || !b.is_repacked);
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
  if (!suits_small_cubes(planning)) {
    if (suits_tma(planning, problem)) {
      return planning.routine_with_tma();
    }
    if (extents.m <= (planning.has_tensor_cores() ? thin_rows : few_rows)) {
      return Routine::Thin;
    }
  }
  return planning.has_tensor_cores() ? Routine::Mma : Routine::Fma;
}

Plan plan_routine(const Planning& planning, const Problem& problem, Routine routine) {
  switch (routine) {
  case Routine::Wgmma:
  case Routine::TmaMma:
  case Routine::TmaFma: return plan_with_tma(planning, routine, feeds_of(problem, routine));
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

std::vector<Plan> stored_menu(const Planning& planning, const Problem& problem) {
  const Routine routine = planning.routine_with_tma();
  return planning.obstacle_to(routine).empty()
             ? menu_with_tma(planning, routine, feeds_of(problem, routine))
             : std::vector<Plan>{};
}

Plan plan_stored(const Planning& planning, const Problem& problem, std::optional<Routine> routine) {
  const Plan plan =
      plan_routine(planning, problem, routine ? *routine : choose_routine(planning, problem));
  planning.require(plan.tiling.has_tma || !(planning.knobs.rows || planning.knobs.columns),
                   "only a routine with TMA takes rows and columns");
  if (const std::optional<int> lanes = planning.constraints.lanes) {
    planning.require(plan.a.lanes == lanes && plan.b.lanes == lanes,
                     fmt::format("it would load vectors of {} and {}, not {}", plan.a.lanes,
                                 plan.b.lanes, *lanes));
  }
  return plan;
}

} // namespace kiln::detail::matmul

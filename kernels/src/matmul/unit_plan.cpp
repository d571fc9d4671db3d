// Plans the routines whose units load for themselves.
#include "kernels/src/matmul/kernels.hpp"
#include "kernels/src/matmul/pipelines.hpp"
#include "kernels/src/matmul/planning.hpp"

#include <bit>

namespace kiln::detail::matmul {
namespace {

/// With fewer in each split, filling the ring and writing the sums take longer than the products.
constexpr int least_unit_steps = 8;
/// A fourth gains nothing, and leaves the copies little of L1.
constexpr int mma_stages = 3;
/// The `fma` routine's loads wait in registers, not in stages.
constexpr int fma_stages = 2;

/// The larger of two square tiles, if there are enough of those for every multiprocessor.
int square_tile(const Planning& planning) {
  const Extents& extents = planning.extents;
  const bool fills = tile_count(extents, {.m = 128, .n = 128}) >= planning.target.multiprocessors;
  return fills && std::min(extents.m, extents.n) > 64 ? 128 : 64;
}

/// A wider tile loads less for each product, but it has a multiprocessor to itself.
int widest_tile(const Planning& planning, int m) {
  const Tiling wide{.m = m, .n = 256};
  const std::int64_t cubes = planning.target.multiprocessors;
  const auto stages = std::max<std::int64_t>(planning.knobs.stages.value_or(mma_stages), 1);
  const std::int64_t bytes =
      planning.target.max_shared_bytes - planning.destination.staged_bytes(wide.n);
  const std::int64_t room = (bytes / line_bytes(stage_swizzle) / stages) - m;
  const bool adds_no_wave = 2 * ceil_div(tile_count(planning.extents, wide), cubes) <=
                            ceil_div(tile_count(planning.extents, {.m = m, .n = 128}), cubes);
  if (m <= 128 && room >= wide.n && adds_no_wave) {
    return wide.n;
  }
  return room >= 128 ? 128 : 64;
}

/// Where the tensor cores take fp8 only by other instructions, mma widens it to f16 in registers.
bool widens_fp8(const Target& target) {
  return target.architecture >= 90 && target.architecture < 120;
}

Plan plan_mma(const Planning& planning, const LoadMode& a, const LoadMode& b) {
  planning.require(planning.target.has(Feature::TensorCores), "the cpu has no tensor cores");
  planning.require(planning.has_tensor_cores(),
                   "this GPU's mma does not take that dtype, and f32 needs tf32");
  Plan plan{
      .routine = Routine::Mma, .tiling = {.k = line_elements(planning.dtype)}, .a = a, .b = b};
  const bool has_two_sums = is_fp8(planning.dtype);
  // Gathering a factor element by element, or widening it, takes the registers of a large tile.
  const bool is_cramped =
      std::min(plan.a.lanes, plan.b.lanes) == 1 || (has_two_sums && widens_fp8(planning.target));
  const int side = is_cramped ? 64 : square_tile(planning);
  // So do fp8's second sums, and holding the next stage where it cannot be copied asynchronously.
  const int height = has_two_sums && planning.knobs.n > 64 ? 64 : side;
  plan.tiling.m = planning.pick(planning.knobs.m, "m", height, {64, 128, 256});
  const bool may_be_wide = planning.target.has(Feature::AsyncCopies) && !has_two_sums && side > 64;
  const int width = may_be_wide ? widest_tile(planning, plan.tiling.m) : 64;
  plan.tiling.n = planning.pick(planning.knobs.n, "n", width, {64, 128, 256});
  planning.require(std::min(plan.tiling.m, plan.tiling.n) <= (has_two_sums ? 64 : 128),
                   "the sums of that tile do not fit in registers");
  planning.fit_stages(plan.tiling, line_bytes(stage_swizzle),
                      planning.destination.staged_bytes(plan.tiling.n), mma_stages);
  return plan;
}

Plan plan_fma(const Planning& planning, const LoadMode& a, const LoadMode& b) {
  const StorageType sums = sum_dtype(planning.dtype);
  const int side = sums == f64 ? 64 : square_tile(planning);
  Plan plan{.routine = Routine::Fma,
            .tiling = {.m = planning.pick(planning.knobs.m, "m", side, {64, 128}),
                       .n = planning.pick(planning.knobs.n, "n", side, {64, 128}),
                       .k = unit_product_depth(sums)},
            .a = a,
            .b = b};
  planning.require(sums != f64 || plan.tiling.n == 64,
                   "the sums of that tile do not fit in registers");
  const int row_bytes = (plan.tiling.k + unit_product_padding) * static_cast<int>(size_of(sums));
  planning.fit_stages(plan.tiling, row_bytes, planning.destination.staged_bytes(plan.tiling.n),
                      fma_stages);
  return plan;
}

Plan plan_thin(const Planning& planning, const LoadMode& a, const LoadMode& b) {
  const Knobs& knobs = planning.knobs;
  planning.require(!knobs.n && !knobs.stages, "thin takes only m and splits");
  Plan plan{.routine = Routine::Thin, .tiling = {}, .a = a, .b = b};
  const bool along_k = b.order == MatrixOrder::RowMajor;
  // A plane stands along a line of b.
  const int pairs = along_k ? thin_units / 32 : 32;
  const auto rows = std::bit_ceil(
      static_cast<unsigned>(std::clamp<std::int64_t>(planning.extents.m, 1, thin_rows)));
  plan.tiling = {.m = planning.pick(knobs.m, "m", static_cast<int>(rows), {1, 2, thin_rows}),
                 .n = 2 * pairs,
                 .k = thin_units / pairs * plan.b.lanes};
  return plan;
}

/// How many keep a multiprocessor busy.
std::int64_t busy_cubes(const Plan& plan) {
  constexpr int busy_units = 256;    // Two planes for each of its four schedulers.
  constexpr int busy_thin_cubes = 4; // They wait for each load, so they need more.
  switch (plan.routine) {
  case Routine::Mma: return busy_units / plane_product_units(plan.tiling);
  case Routine::Fma: return busy_units / unit_product_units(plan.tiling);
  default: return busy_thin_cubes;
  }
}

} // namespace

Plan plan_by_units(const Planning& planning, Routine routine, const LoadMode& a,
                   const LoadMode& b) {
  constexpr std::array planners{plan_mma, plan_fma, plan_thin};
  planning.require(planning.knobs.cluster.value_or(1) == 1, "only wgmma has clusters");
  Plan plan = planners.at(static_cast<std::size_t>(routine) - 1)(planning, a, b);
  plan.splits = planning.splits_for(plan.tiling, busy_cubes(plan) * planning.target.multiprocessors,
                                    least_unit_steps);
  plan.tiling.is_persistent =
      tile_count(planning.extents, plan.tiling) * plan.splits > planning.target.max_cubes.x;
  return plan;
}

} // namespace kiln::detail::matmul

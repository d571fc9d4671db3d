// Plans the routines whose units load for themselves.
#include "kernels/src/matmul/kernels.hpp"
#include "kernels/src/matmul/planning.hpp"

#include <bit>

namespace kiln::detail::matmul {
namespace {

/// With fewer steps in each split, filling the ring and writing the sums take longer than the
/// products.
constexpr int least_unit_steps = 8;
/// A fourth stage gains nothing, and leaves the copies little of L1.
constexpr int mma_stages = 3;
/// Plain products take so long that one step hides the loads.
constexpr int fma_stages = 2;
/// A tile for each of many small matrices, and how many such cubes share a multiprocessor.
constexpr int tiny_side = 32;
constexpr int tiny_cubes = 16;
/// With a short k, three cubes share a multiprocessor, if a unit's sums take no more registers than
/// these.
constexpr int short_cubes = 3;
constexpr int short_mma_sums = 64;
constexpr int short_fma_sums = 96;
/// A k of up to so many bytes is short. Plain products take long enough for a longer one.
constexpr std::int64_t short_mma_bytes = 64;
constexpr std::int64_t short_fma_bytes = 192;
/// The largest b that stays in L1 beside the stages.
constexpr std::int64_t most_kept_bytes = 32 << 10;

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
  const std::int64_t room = (bytes / line_step_bytes / stages) - m;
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

/// Whether each sum takes two registers.
bool has_large_sums(const Planning& planning, Routine routine) {
  return planning.dtype == f64 || (is_fp8(planning.dtype) && routine == Routine::Mma);
}

bool has_tiny_matrices(const Planning& planning) {
  const Extents& extents = planning.extents;
  return std::max(extents.m, extents.n) <= tiny_side &&
         extents.batches >= std::int64_t{2} * planning.target.multiprocessors;
}

std::int64_t bytes_along_k(const Planning& planning) {
  return planning.extents.k * static_cast<std::int64_t>(size_of(planning.dtype));
}

/// So few steps that a loader would have nothing to run ahead of. A narrow result of 16 bits has so
/// few sums that four cubes fit a multiprocessor, and four can hide the loads of a longer k.
bool has_short_k(const Planning& planning) {
  const std::int64_t bytes = bytes_along_k(planning);
  if (!planning.has_tensor_cores()) {
    return bytes <= short_fma_bytes;
  }
  const std::int64_t n = planning.extents.n;
  const bool is_narrow =
      n <= 32 ? bytes <= 2 * std::int64_t{line_step_bytes} : n <= 64 && bytes < line_step_bytes;
  return bytes <= short_mma_bytes || (size_of(planning.dtype) == 2 && is_narrow);
}

/// Whether k counts as short only because the result is narrow.
bool takes_fourth_cube(const Planning& planning) {
  return planning.has_tensor_cores() && has_short_k(planning) &&
         bytes_along_k(planning) > short_mma_bytes;
}

/// A tile's side, or less if the result's extent needs no more.
int fitted(int side, std::int64_t extent) {
  return static_cast<int>(std::clamp<std::int64_t>(round_up(extent, 16), 16, side));
}

/// The steps along k that a cube has in shared memory.
struct StepsHeld {
  int step_bytes;
  int stages;
};

/// Sets the tile's units, and the cubes that share a multiprocessor. The more of those there are to
/// hide a cube's loads, the less it holds.
StepsHeld share_multiprocessor(const Planning& planning, Routine routine, Tiling& tiling) {
  const bool is_mma = routine == Routine::Mma;
  const int area = tiling.m * tiling.n;
  if (std::max(tiling.m, tiling.n) <= tiny_side) {
    tiling.units = is_mma || area == 16 * 16 ? 32 : 64;
    tiling.cubes = planning.dtype == f64 ? tiny_cubes / 2 : tiny_cubes;
    return {fitted(tiny_side, planning.extents.k) * static_cast<int>(size_of(planning.dtype)), 1};
  }
  tiling.units = warpgroup_size;
  tiling.units *= fits_registers(tiling, planning.dtype) ? 1 : 2;
  const int sums = area / warpgroup_size * (has_large_sums(planning, routine) ? 2 : 1);
  if (!has_short_k(planning) || sums > (is_mma ? short_mma_sums : short_fma_sums)) {
    return {line_step_bytes, is_mma ? mma_stages : fma_stages};
  }
  if (is_mma && takes_fourth_cube(planning) && area <= 64 * 64) {
    tiling.cubes = short_cubes + 1;
    return {line_step_bytes, 2};
  }
  tiling.cubes = short_cubes;
  const bool is_shortest = bytes_along_k(planning) <= shortest_step_bytes;
  return {is_shortest ? shortest_step_bytes : line_step_bytes / 2, 2};
}

/// Sets all that follows from the tile's extents.
Plan plan_of_tile(const Planning& planning, Plan plan, std::pair<int, int> tile) {
  Tiling& tiling = plan.tiling;
  const bool is_mma = plan.routine == Routine::Mma;
  tiling.m = planning.tile_extent(planning.knobs.m, "m", tile.first);
  tiling.n = planning.tile_extent(planning.knobs.n, "n", tile.second);
  tiling.instruction = is_mma ? DotInstruction::Mma : DotInstruction::Fma;
  const auto size = static_cast<int>(size_of(planning.dtype));
  auto [step_bytes, stages] = share_multiprocessor(planning, plan.routine, tiling);
  const std::int64_t room =
      planning.target.max_shared_bytes - planning.destination.staged_bytes(tiling.n);
  // Plain products take a shorter step, if a strategy's stages need that.
  while (!is_mma && step_bytes > shortest_step_bytes &&
         planning.knobs.stages.value_or(0) > room / (tiling.m + tiling.n) / step_bytes) {
    step_bytes /= 2;
  }
  tiling.k = std::clamp(step_bytes, shortest_step_bytes, line_step_bytes) / size;
  planning.require(fits_registers(tiling, planning.dtype),
                   "the sums of that tile do not fit in registers");
  planning.fit_stages(tiling, planning.knobs.stages, room, stages);
  const Extents& extents = planning.extents;
  tiling.keeps_b = extents.batches == 1 && extents.n * extents.k <= most_kept_bytes / size;
  return plan;
}

/// A short k takes a whole row of the result at once, if that is short too.
std::pair<int, int> tile_within(const Planning& planning, int height, int width) {
  const Extents& extents = planning.extents;
  if (has_short_k(planning) && extents.n <= 128 && planning.dtype != f64 &&
      !is_fp8(planning.dtype)) {
    if (!planning.has_tensor_cores()) {
      return {fitted(extents.n <= 96 ? 128 : 64, extents.m), fitted(128, extents.n)};
    }
    // A plane trades its pairs for whole sectors only in blocks of 32 columns, and a tile of 96 is
    // slower than one of 128.
    const auto columns =
        static_cast<int>(std::bit_ceil(static_cast<unsigned>(fitted(128, extents.n))));
    return {fitted(columns <= 64 && !takes_fourth_cube(planning) ? 128 : 64, extents.m), columns};
  }
  return {fitted(height, extents.m), fitted(width, extents.n)};
}

Plan plan_mma(const Planning& planning, const LoadMode& a, const LoadMode& b) {
  planning.require(planning.target.has(Feature::TensorCores), "the cpu has no tensor cores");
  planning.require(planning.has_tensor_cores(),
                   "this GPU's mma does not take that dtype, and f32 needs tf32");
  const bool is_large = has_large_sums(planning, Routine::Mma);
  // Gathering a factor element by element, or widening it, takes the registers of a large tile.
  const bool is_cramped = std::min(a.lanes, b.lanes) < gathered_lanes(planning.dtype) ||
                          (is_fp8(planning.dtype) && widens_fp8(planning.target));
  const int side = is_cramped ? 64 : square_tile(planning);
  // So does holding the next stage, where it cannot be copied asynchronously.
  const bool may_be_wide = planning.target.has(Feature::AsyncCopies) && !is_large && side > 64;
  const int height = is_large && planning.knobs.n > 64 ? 64 : side;
  const int width =
      may_be_wide ? widest_tile(planning, planning.tile_extent(planning.knobs.m, "m", height)) : 64;
  return plan_of_tile(planning, {Routine::Mma, {}, a, b}, tile_within(planning, height, width));
}

Plan plan_fma(const Planning& planning, const LoadMode& a, const LoadMode& b) {
  const int side = size_of(planning.dtype) == 4 ? square_tile(planning) : 64;
  return plan_of_tile(planning, {Routine::Fma, {}, a, b}, tile_within(planning, side, side));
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

/// The cubes that keep a multiprocessor busy.
std::int64_t busy_cubes(const Plan& plan) {
  constexpr int busy_units = 256;    // Two planes for each of its four schedulers.
  constexpr int busy_thin_cubes = 4; // They wait for each load, so they need more.
  switch (plan.routine) {
  case Routine::Mma:
  case Routine::Fma: return std::max(busy_units / plan.tiling.units, plan.tiling.cubes);
  default: return busy_thin_cubes;
  }
}

} // namespace

bool suits_small_cubes(const Planning& planning) {
  const Extents& extents = planning.extents;
  // Wider rows leave too few registers, unless k is under two of the shortest steps. Plain products
  // of the narrowest wait for their loads.
  const bool may_be_wide =
      size_of(planning.dtype) == 2 && bytes_along_k(planning) < short_mma_bytes;
  const bool is_narrow = planning.has_tensor_cores() ? extents.n <= (may_be_wide ? 128 : 64)
                                                     : extents.n > 16 && extents.n <= 96;
  const bool is_tall = extents.batches == 1 && is_narrow &&
                       extents.m >= std::int64_t{128} * planning.target.multiprocessors;
  return has_tiny_matrices(planning) || (is_tall && has_short_k(planning));
}

Plan plan_by_units(const Planning& planning, Routine routine, const LoadMode& a,
                   const LoadMode& b) {
  planning.require(planning.knobs.cluster.value_or(1) == 1, "only wgmma has clusters");
  const auto with_stages = routine == Routine::Mma ? plan_mma : plan_fma;
  Plan plan = (routine == Routine::Thin ? plan_thin : with_stages)(planning, a, b);
  Tiling& tiling = plan.tiling;
  plan.splits = planning.splits_for(tiling, busy_cubes(plan) * planning.target.multiprocessors,
                                    least_unit_steps);
  // The smallest cubes would end as fast as the GPU can start them.
  tiling.is_persistent =
      (routine != Routine::Thin && tiling.m * tiling.n == 16 * 16) ||
      tile_count(planning.extents, tiling) * plan.splits > planning.target.max_cubes.x;
  return plan;
}

} // namespace kiln::detail::matmul

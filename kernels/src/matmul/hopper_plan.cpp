// Chooses the tile of the wgmma routine by a model of its time, in cycles.
#include "ir/src/types/dtype_table.hpp"
#include "kernels/src/matmul/pipelines.hpp"
#include "kernels/src/matmul/planning.hpp"

#include <fmt/core.h>

namespace kiln::detail::matmul {
namespace {

/// With fewer in each split, filling the ring and writing the sums take longer than the products.
constexpr int least_wgmma_steps = 8;
/// More hide no further latency.
constexpr int most_wgmma_stages = 8;

/// What a unit holds in sums, of the 232 registers that it has. With fp8 it holds them twice.
bool fits_registers(const Tiling& tiling, StorageType dtype) {
  const int sums = tiling.m / multiplying_warpgroups(tiling) * tiling.n / warpgroup_size;
  return sums <= (is_fp8(dtype) ? 96 : 128);
}

double modelled_cycles(const Planning& planning, const Tiling& tiling) {
  // For one multiprocessor, in each cycle:
  constexpr double sums = 32;     // Those that the tensor cores take through one step.
  constexpr double lines = 0.375; // Lines of a stage from L2.
  constexpr double results = 16;
  // For the whole GPU:
  constexpr double memory_bytes = 1700;
  constexpr double partial_sums = 300; // Written to L2, and read again.
  constexpr double second_kernel = 4000;

  const Extents& extents = planning.extents;
  const int cubes = planning.target.multiprocessors;
  const std::int64_t splits = planning.splits_for(tiling, cubes, least_wgmma_steps);
  const auto waves = static_cast<double>(divide_up(tile_count(extents, tiling) * splits, cubes));
  const std::int64_t steps = divide_up(extents.k, tiling.k);
  const double area = tiling.m * tiling.n;
  const double products = waves * static_cast<double>(divide_up(steps, splits)) *
                          std::max(area / sums, (tiling.m + tiling.n) / lines);
  const double reads = static_cast<double>(extents.batches * (extents.m + extents.n)) *
                       static_cast<double>(steps) * line_bytes(stage_swizzle) / memory_bytes;
  const double splitting =
      second_kernel + (static_cast<double>(splits * planning.problem.out.size()) / partial_sums);
  return std::max(products, reads) + (waves * area / results) + (splits > 1 ? splitting : 0);
}

Tiling choose_tile(const Planning& planning) {
  const Knobs& knobs = planning.knobs;
  const StorageType dtype = planning.problem.a.dtype();
  planning.require(!knobs.n || (*knobs.n % 16 == 0 && *knobs.n <= 256),
                   "its n is a multiple of 16, up to 256");
  std::optional<Tiling> best;
  for (const int m : {64, 128}) {
    for (const int n : {256, 192, 128, 64}) {
      const Tiling tiling{.m = planning.pick(knobs.m, "m", m, {64, 128, 256}),
                          .n = static_cast<int>(knobs.n.value_or(n)),
                          .k = line_elements(dtype)};
      if (fits_registers(tiling, dtype) &&
          (!best || modelled_cycles(planning, tiling) < modelled_cycles(planning, *best))) {
        best = tiling;
      }
    }
  }
  planning.require(best.has_value(), "the sums of that tile do not fit in registers");
  return best.value_or(Tiling{});
}

bool can_store_boxes(const Problem& problem, const Plan& plan) {
  const StorageType dtype = plan.splits == 1 ? problem.out.dtype() : sum_dtype(problem.a.dtype());
  return (size_of(dtype) == 2 || size_of(dtype) == 4) &&
         plan.tiling.n % line_elements(dtype) == 0 &&
         (plan.splits > 1 || allows_tma_store(problem.out));
}

/// Such a result would be gone before the next kernel reads it, and would only push out operands.
bool outgrows_l2(const Tensor& out) {
  constexpr std::size_t bytes = 32 << 20;
  return out.size() * size_of(out.dtype()) >= bytes;
}

/// All but the stages: the buffers of the result, the epilogue's columns, and the mbarriers.
std::int64_t other_shared_bytes(const Problem& problem, const Plan& plan) {
  constexpr std::int64_t mbarrier_bytes = 512;
  const Tiling& tiling = plan.tiling;
  std::int64_t bytes =
      mbarrier_bytes + (tiling.stores_boxes ? 2 * tiling.m * line_bytes(stage_swizzle) : 0);
  for (const Side& side : problem.sides) {
    if (plan.splits == 1 && problem.spread_of(side) == Spread::Columns) {
      const auto size = static_cast<std::int64_t>(size_of(std::get<Tensor>(side.value).dtype()));
      bytes += size * 2 * warpgroup_size * multiplying_warpgroups(tiling);
    }
  }
  return bytes;
}

} // namespace

std::string_view Planning::obstacle_to_wgmma() const {
  constexpr int most_axes = 5;
  constexpr std::int64_t longest_axis = std::int64_t{1} << 30;
  if (!target.has(Feature::Warpgroups)) {
    return "only sm_90a has wgmma";
  }
  if (!has_tensor_cores()) {
    return "wgmma takes no f64, and f32 only with tf32";
  }
  if (problem.out.rank() > most_axes) {
    return "TMA takes three batch axes, once neighbours are merged";
  }
  const bool is_short =
      std::max({extents.batches, extents.m, extents.n, extents.k}) <= longest_axis;
  return is_short && extents.k > 0 ? "" : "TMA takes extents from 1 to 2^30";
}

Feed Planning::box_feed(const Tensor& factor, int rows) const {
  if (allows_tma_load(factor)) {
    return {};
  }
  if (size_of(factor.dtype()) == 2 && allows_tma_load(swapped(factor))) {
    require(rows % line_elements(factor.dtype()) == 0,
            "its n is a multiple of 64 where the second factor lies across k");
    return {.order = MatrixOrder::ColumnMajor};
  }
  return {.is_repacked = true};
}

Plan plan_wgmma(const Planning& planning) {
  const std::string_view obstacle = planning.obstacle_to_wgmma();
  planning.require(obstacle.empty(), obstacle);
  planning.require(!planning.wishes.lanes, "wgmma loads by TMA, so it takes no vector size");
  const Problem& problem = planning.problem;
  const int multiprocessors = planning.target.multiprocessors;
  Plan plan{.routine = Routine::Wgmma, .tiling = choose_tile(planning)};
  Tiling& tiling = plan.tiling;
  plan.a = planning.box_feed(problem.a, tiling.m);
  plan.b = planning.box_feed(problem.b, tiling.n);

  // A cluster saves traffic from L2, but costs a barrier at each end, and may add a tile of
  // padding.
  constexpr int enough_to_pad = 32;
  const std::int64_t down = divide_up(planning.extents.m, tiling.m);
  const bool pays = tile_count(planning.extents, tiling) > multiprocessors &&
                    (down % 2 == 0 || down > enough_to_pad);
  tiling.cluster = planning.pick(planning.knobs.cluster, "cluster", pays ? 2 : 1, {1, 2});
  plan.splits = planning.splits_for(tiling, multiprocessors / tiling.cluster, least_wgmma_steps);
  tiling.stores_boxes = can_store_boxes(problem, plan);
  tiling.streams_boxes = tiling.stores_boxes && plan.splits == 1 && outgrows_l2(problem.out);
  planning.fit_stages(tiling, line_bytes(stage_swizzle), other_shared_bytes(problem, plan),
                      most_wgmma_stages);
  return plan;
}

} // namespace kiln::detail::matmul

// Chooses the tile of the wgmma routine by a model of its time, in cycles.
#include "kernels/src/matmul/pipelines.hpp"
#include "kernels/src/matmul/planning.hpp"

#include <fmt/core.h>

namespace kiln::detail::matmul {
namespace {

/// With fewer in each split, filling the ring and writing the sums take longer than the products.
constexpr int least_wgmma_steps = 8;
/// More hide no further latency.
constexpr int most_wgmma_stages = 8;

/// What a unit holds in sums, of its 232 registers, or 160 with three warpgroups. With fp8 it holds
/// them twice.
bool fits_registers(const Tiling& tiling, StorageType dtype) {
  const int warpgroups = multiplying_warpgroups(tiling);
  const int sums = tiling.m / warpgroups * tiling.n / warpgroup_size;
  if (warpgroups == 3) {
    return sums <= (is_fp8(dtype) ? 48 : 96);
  }
  return sums <= (is_fp8(dtype) ? 96 : 128);
}

double modelled_cycles(const Planning& planning, const WgmmaTiles& tiles, const Tiling& tiling) {
  // For one multiprocessor, in each cycle:
  constexpr double sums = 32; // Those that the tensor cores take through one step.
  constexpr double results = 16;
  // For the whole GPU:
  constexpr double memory_bytes = 1700;
  constexpr double partial_sums = 300; // Written to L2, and read again.
  constexpr double second_kernel = 4000;

  const Extents& extents = planning.extents;
  const int cubes = planning.target.multiprocessors;
  const std::int64_t splits = planning.splits_for(tiling, cubes, least_wgmma_steps);
  const auto waves = static_cast<double>(ceil_div(tile_count(extents, tiling) * splits, cubes));
  const std::int64_t steps = ceil_div(extents.k, tiling.k);
  const double area = tiling.m * tiling.n;
  const double depth = static_cast<double>(tiling.k) / line_elements(planning.dtype);
  const double products = waves * static_cast<double>(ceil_div(steps, splits)) *
                          std::max(area * depth / sums, (tiling.m * tiles.row_cycles) +
                                                            (tiling.n * tiles.column_cycles));
  const double rows =
      (static_cast<double>(extents.m) / tiles.overlap) + static_cast<double>(extents.n);
  const double reads = rows * static_cast<double>(extents.batches * steps) * depth *
                       line_bytes(stage_swizzle) / memory_bytes;
  const double splitting =
      second_kernel +
      (static_cast<double>(splits * planning.destination.out.size()) / partial_sums);
  return std::max(products, reads) + (waves * area / results) + (splits > 1 ? splitting : 0);
}

Tiling choose_tile(const Planning& planning, const WgmmaTiles& tiles) {
  const Knobs& knobs = planning.knobs;
  planning.require(!knobs.n || (*knobs.n % 16 == 0 && *knobs.n <= 256),
                   "its n is a multiple of 16, up to 256");
  std::optional<Tiling> best;
  for (int m = 64; m <= tiles.tallest; m += 64) {
    for (const int n : {256, 192, 128, 64}) {
      const Tiling tiling{.m = planning.pick(knobs.m, "m", m, {64, 128, 192, 256}),
                          .n = static_cast<int>(knobs.n.value_or(n)),
                          .k = tiles.depth};
      if (fits_registers(tiling, planning.dtype) &&
          (!best ||
           modelled_cycles(planning, tiles, tiling) < modelled_cycles(planning, tiles, *best))) {
        best = tiling;
      }
    }
  }
  planning.require(best.has_value(), "the sums of that tile do not fit in registers");
  return best.value_or(Tiling{});
}

bool can_store_boxes(const Planning& planning, const Plan& plan) {
  const Destination& destination = planning.destination;
  const StorageType dtype = plan.splits == 1 ? destination.out.dtype() : sum_dtype(planning.dtype);
  return (size_of(dtype) == 2 || size_of(dtype) == 4) &&
         plan.tiling.n % line_elements(dtype) == 0 &&
         (plan.splits > 1 || (destination.row_axes == 1 && allows_tma_store(destination.out)));
}

/// Whether a result would leave L2 before the next kernel reads it, and so would only push out
/// operands.
bool outgrows_l2(const Tensor& out) {
  constexpr std::size_t bytes = 32 << 20;
  return out.size() * size_of(out.dtype()) >= bytes;
}

/// All but the stages: the buffers of the result, the bias stages, and the mbarriers.
std::int64_t other_shared_bytes(const Planning& planning, const Plan& plan) {
  constexpr std::int64_t mbarrier_bytes = 512;
  const Tiling& tiling = plan.tiling;
  return mbarrier_bytes + (tiling.stores_boxes ? 2 * tiling.m * line_bytes(stage_swizzle) : 0) +
         (plan.splits == 1
              ? planning.destination.staged_bytes(tiling.n) * multiplying_warpgroups(tiling)
              : 0);
}

} // namespace

std::string_view Planning::obstacle_to_wgmma() const {
  constexpr int most_axes = 5;
  if (!target.has(Feature::Warpgroups)) {
    return "only sm_90a has wgmma";
  }
  if (!has_tensor_cores()) {
    return "wgmma takes no f64, and f32 only with tf32";
  }
  if (destination.out.rank() - destination.row_axes >= most_axes) {
    return "TMA takes three batch axes, once neighbours are merged";
  }
  const bool is_short =
      std::max({extents.batches, extents.m, extents.n, extents.k}) <= longest_mapped_axis;
  return is_short && extents.k > 0 ? "" : "TMA takes extents from 1 to 2^30";
}

Plan plan_wgmma(const Planning& planning, const WgmmaTiles& tiles) {
  const std::string_view obstacle = planning.obstacle_to_wgmma();
  planning.require(obstacle.empty(), obstacle);
  planning.require(!planning.constraints.lanes, "wgmma loads by TMA, so it takes no vector size");
  const int multiprocessors = planning.target.multiprocessors;
  Plan plan{.routine = Routine::Wgmma, .tiling = choose_tile(planning, tiles)};
  Tiling& tiling = plan.tiling;

  // A cluster saves traffic from L2, but costs a barrier at each end, and may add a tile of
  // padding.
  constexpr int enough_to_pad = 32;
  const std::int64_t down = ceil_div(planning.extents.m, tiling.m);
  const bool pays = tiles.may_cluster && tile_count(planning.extents, tiling) > multiprocessors &&
                    (down % 2 == 0 || down > enough_to_pad);
  tiling.cluster = planning.pick(planning.knobs.cluster, "cluster", pays ? 2 : 1, {1, 2});
  plan.splits = planning.splits_for(tiling, multiprocessors / tiling.cluster, least_wgmma_steps);
  tiling.stores_boxes = can_store_boxes(planning, plan);
  tiling.streams_boxes =
      tiling.stores_boxes && plan.splits == 1 && outgrows_l2(planning.destination.out);
  planning.fit_stages(tiling, tiling.k * static_cast<int>(size_of(planning.dtype)),
                      other_shared_bytes(planning, plan), most_wgmma_stages);
  return plan;
}

} // namespace kiln::detail::matmul

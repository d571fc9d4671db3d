// Holds a strategy's knobs against what a routine allows.
#include "kernels/src/matmul/planning.hpp"

#include <fmt/format.h>

#include <bit>

namespace kiln::detail::matmul {

bool fits_registers(const Tiling& tiling, StorageType factors) {
  const bool is_wgmma = tiling.instruction == DotInstruction::Wgmma;
  // Planes take equal shares, which may pad each side as far as a power of two.
  const auto held = [&](unsigned side) { return is_wgmma ? side : std::bit_ceil(side); };
  // The sums of f64 take two registers each, and the tensor cores' sums of fp8 are held twice.
  const bool are_double =
      factors == f64 || (is_fp8(factors) && tiling.instruction != DotInstruction::Fma);
  // Of a unit's 232, or 160 with three warpgroups. Without wgmma, the factors need some too.
  const int for_two_warpgroups = are_double ? 192 : 160;
  const int for_wgmma = tiling.units > 2 * warpgroup_size ? 96 : for_two_warpgroups;
  return std::cmp_less_equal(held(tiling.m) * held(tiling.n) * (are_double ? 2 : 1),
                             tiling.units * (is_wgmma ? for_wgmma : 128));
}

void Planning::require(bool condition, std::string_view reason) const {
  if (!condition) {
    refuse_strategy(strategy, fmt::format("{} on {}", subject(), target.name()), reason);
  }
}

int Planning::pick(const std::optional<std::int64_t>& knob, std::string_view name, int otherwise,
                   std::initializer_list<int> allowed) const {
  if (knob && std::ranges::count(allowed, *knob) == 0) {
    require(false, fmt::format("its {} is one of {}", name, fmt::join(allowed, ", ")));
  }
  return static_cast<int>(knob.value_or(otherwise));
}

std::int64_t Planning::splits_for(const Tiling& tiling, std::int64_t cubes, int least_steps) const {
  const std::int64_t steps = ceil_div(extents.k, tiling.k);
  const std::int64_t useful =
      std::min(cubes / std::max<std::int64_t>(tile_count(extents, tiling), 1), steps / least_steps);
  return even_splits(steps, knobs.splits.value_or(useful));
}

int Planning::tile_extent(const std::optional<std::int64_t>& knob, std::string_view name,
                          int otherwise) const {
  if (knob && (*knob % 16 != 0 || *knob > 256)) {
    require(false, fmt::format("its {} is a multiple of 16, up to 256", name));
  }
  return static_cast<int>(knob.value_or(otherwise));
}

void Planning::fit_stages(Tiling& tiling, const std::optional<std::int64_t>& knob,
                          std::int64_t bytes, int most) const {
  constexpr int most_ever = 16;
  const auto stage_bytes = bytes_of(tiling.k, dtype) * (tiling.m + tiling.n);
  const std::int64_t room = std::min<std::int64_t>(bytes / stage_bytes, most_ever);
  tiling.stages = static_cast<int>(knob.value_or(std::clamp<std::int64_t>(room, 1, most)));
  if (tiling.stages > room) {
    require(false, fmt::format("it has room for {} of that tile's stages",
                               std::max<std::int64_t>(room, 0)));
  }
}

Routine Planning::routine_with_tma() const {
  if (dtype == f64) {
    return Routine::TmaMma;
  }
  return has_tensor_cores() ? Routine::Wgmma : Routine::TmaFma;
}

std::string_view Planning::obstacle_to(Routine routine) const {
  constexpr int most_axes = 5;
  if (!target.has(Feature::Warpgroups)) {
    return routine == Routine::Wgmma ? "only sm_90a has wgmma"
                                     : "only sm_90a has a loader with TMA";
  }
  if (routine == Routine::Wgmma && routine != routine_with_tma()) {
    return "wgmma takes no f64, and f32 only with tf32";
  }
  if (routine != Routine::Wgmma && dtype != (routine == Routine::TmaMma ? StorageType(f64) : f32)) {
    return "tma_mma takes only f64, and tma_fma only f32";
  }
  if (destination.out.rank() - destination.row_axes >= most_axes) {
    return "TMA takes three batch axes, once neighbours are merged";
  }
  const bool is_short =
      std::max({extents.batches, extents.m, extents.n, extents.k}) <= longest_mapped_axis;
  return is_short && extents.k > 0 ? "" : "TMA takes extents from 1 to 2^30";
}

} // namespace kiln::detail::matmul

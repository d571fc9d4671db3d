// Holds a strategy's knobs against what a routine allows.
#include "kernels/src/matmul/planning.hpp"

#include "kernels/src/common/library.hpp"
#include "kernels/src/matmul/products.hpp"

#include <fmt/format.h>

namespace kiln::detail::matmul {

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
  const std::int64_t wanted = std::min(knobs.splits.value_or(useful), steps);
  return wanted <= 1 ? 1 : ceil_div(steps, ceil_div(steps, wanted)); // So that none is empty.
}

void Planning::fit_stages(Tiling& tiling, int row_bytes, std::int64_t other_bytes, int most) const {
  constexpr int most_ever = 16;
  const std::int64_t room = std::min<std::int64_t>(
      (target.max_shared_bytes - other_bytes) / (tiling.m + tiling.n) / row_bytes, most_ever);
  tiling.stages = static_cast<int>(knobs.stages.value_or(std::min<std::int64_t>(room, most)));
  if (tiling.stages < 2 || tiling.stages > room) {
    require(false,
            fmt::format("it needs 2 stages or more, and has room for {} of that tile", room));
  }
}

bool Planning::has_tensor_cores() const {
  constexpr int first_with_most_dtypes = 80;
  if (!target.has(Feature::TensorCores)) {
    return false;
  }
  if (is_fp8(dtype)) {
    return target.has(Feature::Fp8Instructions);
  }
  return dtype == f16 || (target.architecture >= first_with_most_dtypes && dtype != f64 &&
                          (dtype != f32 || constraints.tf32));
}

} // namespace kiln::detail::matmul

// Reads knobs, and holds them against each other.
#include "kernels/src/reduce/knobs.hpp"

#include "kernels/src/common/library.hpp"

#include <bit>

namespace kiln::detail {

ReduceKnobs ReduceKnobs::parse(std::string_view strategy) {
  ReduceKnobs knobs;
  const auto& [unit, plane, cube, split] = reduce_routines;
  if (const auto routine = parse_strategy("a reduction", strategy, {unit, plane, cube, split},
                                          {{"units", &knobs.units},
                                           {"team", &knobs.team},
                                           {"pitch", &knobs.pitch},
                                           {"batch", &knobs.batch},
                                           {"depth", &knobs.depth},
                                           {"splits", &knobs.splits}})) {
    knobs.routine = static_cast<ReduceRoutine>(*routine);
  }
  return knobs;
}

std::string_view ReduceKnobs::conflict(const Target& target) const {
  constexpr std::int64_t largest_batch = 32; // A batch is unrolled.
  const std::int64_t most_units = target.max_units_per_cube;
  const std::int64_t members = team.value_or(1);
  const std::int64_t group = members * pitch.value_or(1);
  if (!std::has_single_bit(static_cast<std::uint64_t>(members))) {
    return "a team is a power of two";
  }
  if (group > units.value_or(most_units) || units.value_or(1) > most_units) {
    return "team times pitch must be within the units, and those within the device's limit";
  }
  if (batch.value_or(1) > largest_batch) {
    return "a batch has at most 32 steps";
  }
  if (routine == ReduceRoutine::Unit && members > 1) {
    return "one unit is a team of 1";
  }
  if (routine == ReduceRoutine::Plane && group > target.plane_size) {
    return "team times pitch must be within a plane";
  }
  const bool may_split = routine.value_or(ReduceRoutine::Split) == ReduceRoutine::Split;
  return splits.value_or(1) > 1 && !may_split ? "only split takes splits" : "";
}

} // namespace kiln::detail

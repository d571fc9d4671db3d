// A cube reads memory in order, and the caches fetch ahead of it. So it is one plane, whose units
// take neighbouring vectors. Across a long row, it has many planes that keep in step.
#include "kernels/src/reduce/cpu_knobs.hpp"

#include <bit>

namespace kiln::detail {
namespace {

constexpr std::uint64_t cpu_plane_units = 32;
/// Such a cube reads up to 16 KiB of each row, and of so many rows before its planes take turns.
constexpr std::uint64_t most_units_across = 1024;
constexpr std::int64_t rows_in_a_turn = 8;
/// With fewer steps in each unit, a cube would not repay its gathering and its letter.
constexpr std::int64_t cpu_depth = 256;

} // namespace

ReduceKnobs suited_to_cpu(ReduceKnobs knobs, const ReduceProblem& problem) {
  if (knobs.routine || knobs.units || knobs.team || knobs.pitch) {
    return knobs;
  }
  knobs.depth = knobs.depth.value_or(cpu_depth);
  knobs.units = cpu_plane_units;
  if (!problem.is_across()) {
    const auto steps = static_cast<std::uint64_t>(problem.steps());
    knobs.team = std::min(std::bit_ceil(steps), cpu_plane_units);
    knobs.batch = knobs.batch.value_or(1);
    return knobs;
  }
  const int last = static_cast<int>(problem.axes.kept[-1]);
  const auto row = static_cast<std::uint64_t>(
      std::max<std::int64_t>(problem.input.shape[last] / problem.job_width(), 1));
  if (2 * row <= cpu_plane_units) {
    knobs.pitch = row;
    knobs.team = std::bit_floor(cpu_plane_units / row);
    knobs.batch = knobs.batch.value_or(1);
  } else {
    knobs.team = 1;
    knobs.units = std::min(std::bit_ceil(row), most_units_across);
    knobs.batch = knobs.batch.value_or(rows_in_a_turn);
  }
  return knobs;
}

} // namespace kiln::detail

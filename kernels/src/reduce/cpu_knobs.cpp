// A cube reads memory in order, and the caches fetch ahead of it. So it is one plane, whose units
// take neighbouring vectors. Across a long row, it has many planes that keep in step.
#include "kernels/src/reduce/cpu_knobs.hpp"

#include <kiln/runtime/layout.hpp>

#include <llvm/Support/MathExtras.h>

#include <bit>

namespace kiln::detail {
namespace {

constexpr std::uint64_t cpu_plane_units = 32;
/// Across the axis, a cube reads up to 16 KiB of each row.
constexpr std::uint64_t most_units_across = 1024;
/// Finer steps would make more kernels.
constexpr std::uint64_t units_across_step = 64;
/// The most that each gang reads before the next has its turn. A shorter axis is one whole batch,
/// which is quicker than single steps, at the cost of a kernel for each length.
constexpr std::int64_t rows_in_a_turn = 8;
/// With fewer steps in each unit, a cube would not repay its gathering and its partial result.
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
    // Units without a job still take their turns, so the cubes share a row evenly.
    const std::uint64_t share = llvm::divideCeil(row, llvm::divideCeil(row, most_units_across));
    knobs.units = std::min(std::bit_ceil(share), llvm::alignTo(share, units_across_step));
    knobs.batch =
        knobs.batch.value_or(std::clamp<std::int64_t>(problem.steps(), 1, rows_in_a_turn));
  }
  return knobs;
}

} // namespace kiln::detail

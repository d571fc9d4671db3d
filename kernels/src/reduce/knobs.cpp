// Reads knobs and holds them against each other, and chooses those of a CPU and of general rows.
#include "kernels/src/reduce/knobs.hpp"

#include "kernels/src/common/library.hpp"

#include <kiln/runtime/layout.hpp>

#include <llvm/Support/MathExtras.h>

#include <numeric>

namespace kiln {
namespace detail {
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

constexpr std::int64_t general_units = 256;
/// A unit takes this many steps sooner than a team could meet.
constexpr std::int64_t few_steps = 16;
/// With fewer outputs, most of a team across the axis would be idle.
constexpr std::int64_t least_jobs_across = 16;
/// A team across the axis meets in shared memory, of which every GPU has enough for these.
constexpr std::int64_t most_job_bytes_across = 128;
/// More partial results in flight than this would spill.
constexpr std::int64_t most_partial_bytes = 512;
/// Each member of the last cube takes this many partial results at most, one after another.
constexpr std::int64_t most_partials = 16;
/// Multiprocessors read at unequal rates, and the faster ones take more of the later cubes.
constexpr std::int64_t split_waves = 2;

} // namespace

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

std::vector<ReduceKnobs> general_knobs(const Target& target, const ReduceProblem& problem,
                                       GeneralView view) {
  const std::int64_t wave =
      std::int64_t{target.multiprocessors} * target.max_units_per_multiprocessor;
  const std::int64_t room =
      most_partial_bytes / std::lcm(problem.lanes(), problem.job_width()) / problem.partial_bytes;
  const std::int64_t batch = std::min<std::int64_t>(power_below(room), view.most_batch);
  const auto row = [&](ReduceRoutine routine, std::int64_t team, std::int64_t pitch) {
    const std::int64_t splits =
        std::min({split_waves * wave / std::max(problem.jobs() * team, general_units),
                  ceil_div(problem.steps(), team * batch), most_partials * team});
    return ReduceKnobs{.routine = routine,
                       .units = general_units,
                       .team = team,
                       .pitch = pitch,
                       .batch = batch,
                       .splits = routine == ReduceRoutine::Split && splits > 1 ? splits : 1};
  };
  // A row with a WideView has enough vectors for a few units to take whole sectors.
  const std::int64_t fewest = problem.wide ? 4 : 1;
  std::vector rows{row(problem.wide ? ReduceRoutine::Plane : ReduceRoutine::Unit, fewest, 1),
                   row(ReduceRoutine::Plane, target.plane_size, 1),
                   row(ReduceRoutine::Split, general_units, 1)};
  const auto needs_no_split = [&](std::int64_t team) {
    return problem.steps() <= few_steps * team || problem.jobs() >= wave / team / 4;
  };
  const std::size_t for_long_rows = needs_no_split(target.plane_size) ? 1 : 2;
  std::size_t best = problem.steps() <= few_steps * fewest ? 0 : for_long_rows;
  if (!problem.wide &&
      std::int64_t{problem.job_width()} * problem.partial_bytes <= most_job_bytes_across) {
    rows.push_back(row(ReduceRoutine::Split, general_units / target.plane_size, target.plane_size));
    if (view.is_across && problem.jobs() >= least_jobs_across) {
      best = needs_no_split(1) ? 0 : rows.size() - 1;
    }
  }
  std::swap(rows.front(), rows[best]);
  return rows;
}

} // namespace detail

KernelReduceStrategy KernelReduceStrategy::Specific(ReduceRoutine routine) {
  return parse(detail::reduce_routines.at(static_cast<std::size_t>(routine)));
}

KernelReduceStrategy KernelReduceStrategy::Autotune() { return parse(detail::autotune); }

KernelReduceStrategy KernelReduceStrategy::Deterministic() { return parse(detail::heuristic); }

KernelReduceStrategy KernelReduceStrategy::parse(std::string_view text) {
  if (!text.empty() && text != detail::autotune) {
    detail::ReduceKnobs::parse(text);
  }
  KernelReduceStrategy strategy;
  strategy.text_ = text;
  return strategy;
}

} // namespace kiln

// Plans a reduction. Pure host code: a problem and a target in, a plan out.
#pragma once

#include "kernels/src/reduce/knobs.hpp"

#include <kiln/runtime/grid.hpp>

namespace kiln::detail {

/// The part of a plan that the kernel is compiled for. In each cube, a team of units shares a job.
struct Teamwork {
  /// The members of a team: a power of two.
  int team = 1;
  /// How far apart they sit. The units between them have the neighbouring jobs.
  int pitch = 1;
  /// The steps that a member loads before it waits for any.
  int batch = 1;
  /// Whether several cubes share each job.
  bool is_split = false;
  /// Whether the units of a cube, which are teams of 1, wait for each other after each batch. A CPU
  /// then reads whole rows across the axis, and not one narrow column to its end.
  bool keeps_step = false;
  /// Of the Cascade in which a member adds its batches.
  int levels = 1;
};

struct ReducePlan {
  Teamwork teamwork;
  std::int64_t units;
  /// The cubes that it takes to give every job a team.
  std::int64_t tiles;
  /// The cubes that load for each job.
  std::int64_t workers;
  /// All the cubes of each job: the workers, and perhaps one that only collects.
  std::int64_t splits;
  /// The steps of each worker.
  std::int64_t stretch;
  std::int64_t scratch_words;

  [[nodiscard]] Grid grid() const { return {tiles * splits, units}; }
};

/// Throws if the strategy does not fit.
ReducePlan plan_reduce(const Target& target, const ReduceProblem& problem,
                       std::string_view strategy);
/// The same with the knobs given. The strategy is only their name, for errors.
ReducePlan plan_reduce(const Target& target, const ReduceProblem& problem,
                       std::string_view strategy, const ReduceKnobs& knobs);

/// One line, which starts with the strategy that forces this plan.
std::string describe(const ReducePlan& plan, const ReduceProblem& problem, const Target& target);

} // namespace kiln::detail

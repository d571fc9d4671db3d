// The parts of a reduction's plan that can be forced: by a strategy, for a CPU, or by one of the
// menu's rows for any layout.
#pragma once

#include "kernels/src/reduce/problem.hpp"

#include <array>

namespace kiln::detail {

/// In the order of ReduceRoutine.
inline constexpr std::array<std::string_view, 4> reduce_routines{"unit", "plane", "cube", "split"};

/// The planner chooses each that is not set.
struct ReduceKnobs {
  std::optional<ReduceRoutine> routine{};
  std::optional<std::int64_t> units{};
  std::optional<std::int64_t> team{};
  std::optional<std::int64_t> pitch{};
  std::optional<std::int64_t> batch{};
  /// The steps of each member.
  std::optional<std::int64_t> depth{};
  std::optional<std::int64_t> splits{};

  /// Throws if the text is no strategy that forces a plan.
  static ReduceKnobs parse(std::string_view strategy);

  /// Why no problem could take these knobs on this target. Empty if one could.
  [[nodiscard]] std::string_view conflict(const Target& target) const;
};

/// Fills in what is not forced, unless a routine or the layout of the cube is. A cube reads memory
/// in order, and the caches fetch ahead of it. So it is one plane, whose units take neighbouring
/// vectors. Across a long row, it has many planes that keep in step.
ReduceKnobs suited_to_cpu(ReduceKnobs knobs, const ReduceProblem& problem);

/// What the general rows need to know of hooks that may hide the layout.
struct GeneralView {
  /// The most steps that a unit loads at once.
  int most_batch = 4;
  /// Whether neighbours in memory belong to different outputs, whatever the hooks make of them.
  bool is_across = false;
};

/// The fixed teams that serve every size of such a problem, the quickest for this size first.
std::vector<ReduceKnobs> general_knobs(const Target& target, const ReduceProblem& problem,
                                       GeneralView view);

} // namespace kiln::detail

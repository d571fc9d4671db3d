// The parts of a reduction's plan that a strategy can force.
#pragma once

#include <kiln/kernels/reduce.hpp>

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

} // namespace kiln::detail

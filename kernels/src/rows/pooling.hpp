// In a kernel: merges the summaries of all who share a row, always in the same order.
#pragma once

#include "kernels/src/rows/formulas.hpp"
#include "kernels/src/rows/team.hpp"

#include <deque>

namespace kiln::detail::rows {

/// From each unit's summary, that of its team and of the same team in the cluster's other cubes,
/// with the same bits in all of them. A cluster must have passed one barrier already.
Summary pool(const Scope& s, const Team& team, const Formula& formula, Summary summary);

/// A summary that a device loop adds to.
class RunningSummary {
public:
  RunningSummary(const Formula& formula, const Summary& start)
      : formula_(formula), fields_(start.begin(), start.end()) {}

  void add(const Summary& more);
  [[nodiscard]] Summary get() const { return {fields_.begin(), fields_.end()}; }

private:
  const Formula& formula_;
  std::deque<Var<Float>> fields_;
};

} // namespace kiln::detail::rows

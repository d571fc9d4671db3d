// In a kernel: merges the summaries of all who share a row, always in the same order.
#pragma once

#include "kernels/src/common/cascade.hpp"
#include "kernels/src/rows/formulas.hpp"
#include "kernels/src/rows/team.hpp"

namespace kiln::detail::rows {

/// From each unit's summary, that of its team and of the same team in the cluster's other cubes,
/// with the same bits in all of them. A cluster must have passed one barrier already.
Summary pool(const Scope& s, const Team& team, const Formula& formula, Summary summary);

/// A summary that a device loop adds to.
class RunningSummary {
public:
  RunningSummary(const Scope& s, const Formula& formula, const Summary& nothing, int levels);

  void add(const Summary& more);
  /// The summary of all that was added.
  [[nodiscard]] Summary finish();

private:
  Cascade cascade_;
};

} // namespace kiln::detail::rows

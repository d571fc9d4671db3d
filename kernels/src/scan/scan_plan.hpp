// Plans a running sum. Pure host code: a problem and a target in, a plan out.
#pragma once

#include "kernels/src/rows/tiling.hpp"

namespace kiln::detail::scan {

struct ScanPlan {
  rows::RowLayout layout;
  rows::Tiling tiling;
  StorageType accumulator;
  /// The cubes that it takes to give each row a team.
  std::int64_t groups;
  /// With none, a team walks along its whole row: the routine "serial". Otherwise each tile has a
  /// cube, and their totals meet in a tree of this many words: the routine "tree".
  std::optional<std::int64_t> scratch_words;
  Grid grid;
  /// For "serial": the cubes that share each row. With several, a first launch finds their totals.
  std::int64_t splits = 1;
};

/// Throws if `strategy` forces what does not fit.
ScanPlan plan_scan(const Target& target, const rows::RowProblem& problem,
                   std::string_view strategy);

/// What the autotuner tries.
std::vector<std::string> scan_candidates();

/// One line, which starts with the strategy that forces this plan.
std::string describe_plan(const ScanPlan& plan);

} // namespace kiln::detail::scan

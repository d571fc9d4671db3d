// Plans a softmax or a norm. Pure host code: a problem and a target in, a plan out.
#pragma once

#include "kernels/src/rows/formulas.hpp"
#include "kernels/src/rows/tiling.hpp"

namespace kiln::detail::rows {

enum class Routine : std::uint8_t {
  /// A row stays in registers between its one load and its store: a tile in each cube.
  Held,
  /// The same in shared memory, which has room for three times as much.
  Staged,
  /// It is read to be summed up, and again to be mapped.
  Reread,
  /// The same in two kernels, so that any number of cubes can share it.
  Split,
  /// A plane reads it for each sum, and again to map it. That suits a CPU, whose cache keeps it.
  Passes,
};

struct NormalizePlan {
  RowLayout layout;
  Routine routine;
  Tiling tiling;
  /// The dtype of the arithmetic.
  StorageType computed;
  /// Those that share a row. Unless it is split, they are a cluster.
  std::int64_t cubes;
  Grid grid;
};

/// Throws if the call's strategy forces what does not fit.
NormalizePlan plan_normalize(const ops::CallInfo& call, const RowProblem& problem);

/// What the autotuner tries.
std::vector<std::string> normalize_candidates();

/// One line, which starts with the strategy that forces this plan.
std::string describe_plan(const NormalizePlan& plan);

} // namespace kiln::detail::rows

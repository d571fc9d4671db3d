// Plans a matmul. Pure host code: a problem and a target in, a plan out.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/matmul/problem.hpp"

#include <kiln/runtime/grid.hpp>

namespace kiln::detail::matmul {

/// In the order of their names in a strategy. Those that have a ring of stages come first.
enum class Routine : std::uint8_t { Wgmma, TmaMma, TmaFma, Mma, Fma, Thin, Panels, Dots };

/// How a factor reaches its kernel.
struct LoadMode {
  MatrixOrder order = MatrixOrder::RowMajor;
  int lanes = 1;
  /// Whether it is first copied to aligned rows along k.
  bool is_repacked = false;
};

struct Plan;

/// Where a plan ends, so that its last wave of cubes is full. Another takes the rest of the result.
struct Cut {
  Side side;
  std::int64_t at;
  std::shared_ptr<const Plan> rest;
};

struct Plan {
  Routine routine;
  Tiling tiling;
  LoadMode a{};
  LoadMode b{};
  /// With more than one, each writes partial sums, and a second kernel adds those up.
  std::int64_t splits = 1;
  std::optional<Cut> cut{};
  /// Whether it is a general plan's, whose kernels must not depend on strides or alignment.
  bool is_general = false;

  /// Whether its kernel is the one that takes tiles from a ring of stages.
  [[nodiscard]] bool has_ring() const { return routine < Routine::Thin; }
};

/// The numbers that a strategy forces.
struct Knobs {
  std::optional<std::int64_t> m, n, stages, cluster, splits, rows, columns;

  /// For `parse_strategy`.
  [[nodiscard]] std::vector<Knob> by_name();
  [[nodiscard]] bool are_free() const {
    return !(m || n || stages || cluster || splits || rows || columns);
  }
};

/// Throws if `strategy` forces what does not fit.
Plan plan_for(const Target& target, const Problem& problem, std::string_view strategy);

/// The general plan for factors of this dtype, in a padded problem.
Plan general_plan(const Target& target, StorageType dtype, const PlanConstraints& constraints);

/// The plans with TMA that the heuristic may take for other sizes of this problem.
std::vector<Plan> menu_for(const Target& target, const Problem& problem);

/// `dtype` is that of the factors.
Grid grid_of(const Target& target, const Plan& plan, const Extents& extents, StorageType dtype);

/// The problem, or the product of b and a if that suits the kernels better.
Problem oriented(const Target& target, const Problem& problem);

/// The tiles that the tuners of both products try. The matmul's tries the first six in clusters
/// too.
inline constexpr std::array tuned_tiles{"m=128,n=256", "m=256,n=128", "m=128,n=192", "m=128,n=128",
                                        "m=128,n=64",  "m=64,n=128",  "m=192,n=128", "m=192,n=192",
                                        "m=128,n=224", "m=128,n=160", "m=128,n=96",  "m=64,n=112",
                                        "m=64,n=64"};

/// What the autotuner tries.
std::vector<std::string> matmul_candidates();

/// The plan's knobs as a strategy has them: "m=128,n=256,stages=4,cluster=2,splits=1".
std::string describe_knobs(const Plan& plan);

/// One line, which starts with the strategy that forces this plan.
std::string describe_plan(const Plan& plan);

} // namespace kiln::detail::matmul

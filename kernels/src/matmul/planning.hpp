// A product's plan, and what its planners share. Planning is pure host code: a problem and a target
// in, a plan out.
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
inline Plan general_plan(const Target& target, const Problem& problem) {
  return general_plan(target, problem.a.dtype(), problem.constraints);
}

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

/// How one of its factors is loaded: "repacked, then by TMA".
std::string describe_loads(const Plan& plan, const LoadMode& load_mode, bool is_repacked);

/// One line, which starts with the strategy that forces this plan.
std::string describe_plan(const Plan& plan);

/// With a tile or any padding beyond it, a coordinate of TMA still fits an i32.
inline constexpr std::int64_t longest_mapped_axis = std::int64_t{1} << 30;

/// The most rows in a tile of the thin routine. With more, too few cubes fit a multiprocessor.
inline constexpr int thin_rows = 4;
/// With no more rows than this, a square tile would be mostly padding.
inline constexpr int few_rows = 4 * thin_rows;
/// With a shorter k, adding across the units takes `dots` longer than its products do.
inline constexpr std::int64_t least_dots_depth = 128;
/// Repacking a factor pays once each of its elements is used this often.
inline constexpr int uses_to_repack = 128;

/// The least and the usual step along k.
inline constexpr int shortest_step_bytes = 32;
inline constexpr int line_step_bytes = 128;

/// Whether the units have room for their shares of the tile's sums.
bool fits_registers(const Tiling& tiling, StorageType factors);

/// The most splits up to `wanted` with equal shares of the steps, of which none is empty.
inline std::int64_t even_splits(std::int64_t steps, std::int64_t wanted) {
  return std::min(wanted, steps) <= 1 ? 1 : even_part(steps, wanted);
}

/// Any product, whichever way its factors reach the stages.
struct Planning {
  /// Throws that the strategy does not fit, unless the condition holds.
  void require(bool condition, std::string_view reason) const;
  /// The same, unless the obstacle is empty.
  void refuse_for(std::string_view obstacle) const { require(obstacle.empty(), obstacle); }
  /// The knob's value if it has one, which must be among those listed.
  [[nodiscard]] int pick(const std::optional<std::int64_t>& knob, std::string_view name,
                         int otherwise, std::initializer_list<int> allowed) const;
  /// The same, for a multiple of 16 up to 256.
  [[nodiscard]] int tile_extent(const std::optional<std::int64_t>& knob, std::string_view name,
                                int otherwise) const;
  /// The split-k factor: the knob's, or enough to give `cubes` work of `least_steps` each.
  [[nodiscard]] std::int64_t splits_for(const Tiling& tiling, std::int64_t cubes,
                                        int least_steps) const;
  /// Sets as many stages as the knob says, or as fit so many bytes, up to `most`.
  void fit_stages(Tiling& tiling, const std::optional<std::int64_t>& knob, std::int64_t bytes,
                  int most) const;

  [[nodiscard]] bool has_tensor_cores() const {
    return kiln::has_tensor_cores(target, dtype, {.tf32 = constraints.allows_tf32()});
  }
  /// The fastest of the routines with TMA that takes its dtype.
  [[nodiscard]] Routine routine_with_tma() const;
  /// The reason why such a routine cannot serve it, or nothing.
  [[nodiscard]] std::string_view obstacle_to(Routine routine) const;

  const Target& target;
  /// The dtype of the factors.
  StorageType dtype;
  const Destination& destination;
  Extents extents;
  PlanConstraints constraints;
  std::string_view strategy;
  Knobs knobs;
  /// What an error calls the problem.
  std::function<std::string()> subject;
};

/// How TMA brings the two factors, as far as that decides its time.
struct BoxFeeds {
  LoadMode a{};
  LoadMode b{};
  /// For a convolution: the elements of a step, and how often each element of the first factor's
  /// tensor stands in that factor.
  std::optional<int> depth{};
  double overlap = 1;
};

/// Plans a routine with TMA, and each plan of its menu.
Plan plan_with_tma(const Planning& planning, Routine routine, const BoxFeeds& feeds);
std::vector<Plan> menu_with_tma(const Planning& planning, Routine routine, const BoxFeeds& feeds);
/// The orders are those in which the factors lie.
Plan plan_panels(const Planning& planning, MatrixOrder a, MatrixOrder b);
Plan plan_dots(const Planning& planning, const LoadMode& a, const LoadMode& b);
/// Plans `mma`, `fma` or `thin`, in which every unit loads.
Plan plan_by_units(const Planning& planning, Routine routine, const LoadMode& a, const LoadMode& b);

/// Whether its tiles are best so small, or its k is so short, that many cubes should share a
/// multiprocessor and load for themselves.
bool suits_small_cubes(const Planning& planning);

/// Plans a product of two tensors, and their load modes. Without a routine, it chooses one.
Plan plan_stored(const Planning& planning, const Problem& problem, std::optional<Routine> routine);

/// For a product of these extents, in cycles from one kernel's start to the next one's.
double modelled_cycles(const Planning& planning, const BoxFeeds& feeds, const Extents& extents,
                       const Tiling& tiling, std::int64_t splits);

} // namespace kiln::detail::matmul

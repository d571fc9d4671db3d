// What the planners of the routines share.
#pragma once

#include "kernels/src/matmul/plan.hpp"

namespace kiln::detail::matmul {

/// With a tile or any padding beyond it, a coordinate of TMA still fits an i32.
inline constexpr std::int64_t longest_mapped_axis = std::int64_t{1} << 30;

/// The most rows in a tile of the thin routine. With more, too few cubes fit a multiprocessor.
inline constexpr int thin_rows = 4;
/// With no more rows than this, a square tile would be mostly padding.
inline constexpr int few_rows = 4 * thin_rows;
/// Repacking a factor pays once each of its elements is used this often.
inline constexpr int uses_to_repack = 128;

/// Any product, whichever way its factors reach the stages.
struct Planning {
  /// Throws that the strategy does not fit, unless the condition holds.
  void require(bool condition, std::string_view reason) const;
  /// The knob's value if it has one, which must be among those listed.
  [[nodiscard]] int pick(const std::optional<std::int64_t>& knob, std::string_view name,
                         int otherwise, std::initializer_list<int> allowed) const;
  /// The split-k factor: the knob's, or enough to give `cubes` work of `least_steps` each.
  [[nodiscard]] std::int64_t splits_for(const Tiling& tiling, std::int64_t cubes,
                                        int least_steps) const;
  /// Sets as many stages as were asked for, or as there is room for, up to `most`.
  /// Each row of a tile takes `row_bytes` of each.
  void fit_stages(Tiling& tiling, int row_bytes, std::int64_t other_bytes, int most) const;

  /// Whether the tensor cores take its dtype, by `mma` at least.
  [[nodiscard]] bool has_tensor_cores() const;
  /// The reason why `wgmma` cannot serve it, or nothing.
  [[nodiscard]] std::string_view obstacle_to_wgmma() const;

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

/// The tiles among which the planner of wgmma chooses, and what their loads cost.
struct WgmmaTiles {
  /// The elements of a step.
  int depth;
  int tallest = 192;
  /// What it takes to load one line of a stage of each factor from L2.
  double row_cycles = 8.0 / 3;
  double column_cycles = 8.0 / 3;
  /// How often each element of the first factor's tensor stands in that factor.
  double overlap = 1;
  /// Whether the planner may choose clusters by itself.
  bool may_cluster = true;
};

/// Plans the tile and the splits, and leaves the factors' load modes to the caller.
Plan plan_wgmma(const Planning& planning, const WgmmaTiles& tiles);
/// The orders are those in which the factors lie.
Plan plan_panels(const Planning& planning, MatrixOrder a, MatrixOrder b);
Plan plan_dots(const Planning& planning, const LoadMode& a, const LoadMode& b);
/// Plans `mma`, `fma` or `thin`, in which every unit loads.
Plan plan_by_units(const Planning& planning, Routine routine, const LoadMode& a, const LoadMode& b);

/// Plans a product of two tensors, and their load modes. Without a routine, it chooses one.
Plan plan_stored(const Planning& planning, const Problem& problem, std::optional<Routine> routine);

} // namespace kiln::detail::matmul

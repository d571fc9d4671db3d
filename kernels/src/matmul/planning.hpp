// What the planners of the four routines share.
#pragma once

#include "kernels/src/matmul/plan.hpp"

namespace kiln::detail::matmul {

/// The most rows in a tile of the thin routine. With more, too few cubes fit a multiprocessor.
inline constexpr int thin_rows = 4;
/// Repacking a factor pays once each of its elements is used this often.
inline constexpr int uses_to_repack = 128;

struct Knobs {
  std::optional<std::int64_t> m, n, stages, cluster, splits;
};

struct Planning {
  /// Throws that the strategy does not fit, unless the condition holds.
  void require(bool condition, std::string_view reason) const;
  /// The knob's value if it has one, which must be among those listed.
  [[nodiscard]] int pick(const std::optional<std::int64_t>& knob, std::string_view name,
                         int otherwise, std::initializer_list<int> allowed) const;
  /// Enough to give `cubes` work, as long as each keeps `least_steps`. Or else those of the knob.
  [[nodiscard]] std::int64_t splits_for(const Tiling& tiling, std::int64_t cubes,
                                        int least_steps) const;
  /// Sets as many stages as were asked for, or as there is room for, up to `most`.
  /// Each row of a tile takes `row_bytes` of each.
  void fit_stages(Tiling& tiling, int row_bytes, std::int64_t other_bytes, int most) const;

  /// Whether the tensor cores take its dtype, by `mma` at least.
  [[nodiscard]] bool has_tensor_cores() const;
  /// The reason why `wgmma` cannot serve it, or nothing.
  [[nodiscard]] std::string_view obstacle_to_wgmma() const;
  /// For a tile with so many of its rows. It is repacked if TMA cannot take it.
  [[nodiscard]] Feed box_feed(const Tensor& factor, int rows) const;

  const Target& target;
  const Problem& problem;
  Extents extents;
  Wishes wishes;
  std::string_view strategy;
  Knobs knobs;
};

Plan plan_wgmma(const Planning& planning);
/// For any other routine.
Plan plan_by_units(const Planning& planning, Routine routine);

} // namespace kiln::detail::matmul

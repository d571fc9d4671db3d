// How many cubes a launch has, and how many units each cube.
#pragma once

#include <kiln/ir/target.hpp>

#include <array>
#include <cstdint>
#include <tuple>

namespace kiln {

/// The shape of a launch.
class KILN_API Grid {
public:
  /// The units of a cube, unless told otherwise.
  static constexpr std::int64_t default_units = 256;

  /// A grid with no cubes launches nothing. Along each axis, `cubes` is a multiple of `cluster`.
  Grid(Dim3 cubes, Dim3 units, Dim3 cluster = {})
      : cubes_(cubes), units_(units), cluster_(cluster) {}

  /// Leaves the units to the kernel. One with tiles takes as many as suit them.
  explicit Grid(Dim3 cubes) : cubes_(cubes), units_(default_units), leaves_units_(true) {}
  /// The same, for `Grid({x, y})` and `Grid({x, y, z})`.
  template <std::size_t N>
  explicit Grid(const std::int64_t (&cubes)[N]) // NOLINT(*-avoid-c-arrays)
      : Grid(std::make_from_tuple<Dim3>(std::to_array(cubes))) {}

  /// The fewest cubes along x that have `count` units among them.
  static Grid covering(std::int64_t count, std::int64_t units = default_units);

  /// Along each axis.
  [[nodiscard]] Dim3 cubes() const { return cubes_; }
  /// The units of each cube. The kernel reads them as a host constant.
  [[nodiscard]] Dim3 units() const { return units_; }

  /// The cubes of each cluster. The kernel reads it as a host constant.
  [[nodiscard]] Dim3 cluster() const { return cluster_; }
  [[nodiscard]] bool leaves_units() const { return leaves_units_; }

private:
  Dim3 cubes_;
  Dim3 units_;
  Dim3 cluster_;
  bool leaves_units_ = false;
};

} // namespace kiln

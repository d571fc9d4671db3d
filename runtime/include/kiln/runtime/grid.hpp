// How many cubes a launch has, and how many units each cube.
#pragma once

#include <kiln/ir/target.hpp>

#include <cstdint>

namespace kiln {

/// The shape of a launch.
class KILN_API Grid {
public:
  /// The units of a cube, unless told otherwise.
  static constexpr std::int64_t default_units = 256;

  /// A grid with no cubes launches nothing. Along each axis, `cubes` is a multiple of `cluster`.
  Grid(Dim3 cubes, Dim3 units, Dim3 cluster = {})
      : cubes_(cubes), units_(units), cluster_(cluster) {}

  /// The fewest cubes along x that have `count` units among them.
  static Grid covering(std::int64_t count, std::int64_t units = default_units);

  /// Along each axis.
  [[nodiscard]] Dim3 cubes() const { return cubes_; }
  /// The units of each cube. The kernel reads them as a host constant.
  [[nodiscard]] Dim3 units() const { return units_; }

  /// The cubes of each cluster. The kernel reads it as a host constant.
  [[nodiscard]] Dim3 cluster() const { return cluster_; }

private:
  Dim3 cubes_;
  Dim3 units_;
  Dim3 cluster_;
};

} // namespace kiln

// The kernels of a matmul.
#pragma once

#include "kernels/src/matmul/epilogue.hpp"

namespace kiln::detail::matmul {

/// The signature of each routine's kernel.
using ProductKernel = void(Scope&, const StoredFactor& a, const StoredFactor& b, const Epilogue&,
                           const Schedule&, const Tiling&);

/// Every routine with stages.
ProductKernel tiles_kernel;
ProductKernel panels_kernel;

/// Reads both operands straight into registers, for a tile of a few rows. `a` is row-major, and the
/// units stand along the lines of `b`. Its cube has `thin_units`, and each of those two columns.
ProductKernel thin_kernel;
inline constexpr int thin_units = 256;

/// The CPU's routine for a few rows. In both factors, neighbours along k are neighbours in memory.
/// The units stand along k. It takes so many lines of `b` at once, or as many as it has units.
ProductKernel dots_kernel;
inline constexpr int dot_lines = 4;

/// Where a factor's boxes come from.
struct Factor {
  Feed feed;
  /// If it is column-major, its boxes are transposed.
  MatrixOrder order;
  /// The box of a tile's step at k.
  std::function<Corner(const Work& work, const Int& k)> corner;
};

/// A factor whose boxes are those of a tensor. TMA loads them if the tiling says so.
Factor stored_factor(const StoredFactor& stored, Side side, const Tiling& tiling);

/// A factor whose units gather each box. A locator takes one of its rows and a k, or the reverse if
/// it is column-major. All that lies beyond the last k is outside.
Factor gathered_factor(const StoredFactor& stored, Side side, const Tiling& tiling,
                       const std::function<Locator(const Work&)>& locator_for);

void multiply_tiles(Scope& s, const Factor& a, const Factor& b, const Epilogue& epilogue,
                    const Schedule& schedule, const Tiling& tiling);

} // namespace kiln::detail::matmul

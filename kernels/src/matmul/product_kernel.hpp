// The kernel of a product on tiles, for factors that lie in any way.
#pragma once

#include "kernels/src/matmul/epilogue.hpp"

namespace kiln::detail::matmul {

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

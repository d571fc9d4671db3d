// A softmax along the rows of a matrix. Each cube holds one row as a tile.
#pragma once

#include <kiln/tiles.hpp>

namespace tile_softmax {

using namespace kiln;

inline void softmax_kernel(Scope& s, In<Float> x, Out<Float> y, std::int64_t width) {
  const Box row{{s.cube_pos(), 0}, {1, width}};
  Tile values = widen(load(x, row));
  Tile weights = approx::exp(values - values.max(1));
  store(y, row, cast(weights * recip(weights.sum(1)), y.dtype()));
}

inline void softmax(const Stream& stream, const Tensor& x, const Tensor& y) {
  static const Kernel kernel{"tile_softmax", softmax_kernel};
  kernel.launch(stream, Grid(x.shape(0)), x, y, x.shape(1));
}

} // namespace tile_softmax

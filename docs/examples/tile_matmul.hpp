// A matmul on tiles: c = a * b', with a [m, k] and b [n, k].
#pragma once

#include <kiln/tiles.hpp>

namespace tile_matmul {

using namespace kiln;

inline void matmul_kernel(Scope& s, In<Float> a, In<Float> b, Out<Float> c) {
  const Pipeline pipeline(s, {.stages = 4}, Feed{a, {128, 64}}, Feed{b, {256, 64}});
  pipeline.for_each_tile(c, {128, 256}, [&](Int row, Int column) {
    Accumulator sum(s, f32, {128, 256});
    pipeline.for_each(
        s.range(0, a.shape(1), 64), [&](Int k) { return Corners{{row, k}, {column, k}}; },
        [&](const SharedTile& left, const SharedTile& right) { sum.add_dot(left, right); });
    store(c, {row, column}, cast(sum.get(), c.dtype()));
  });
}

inline void matmul(const Stream& stream, const Tensor& a, const Tensor& b, const Tensor& c) {
  static const Kernel kernel{"tile_matmul", matmul_kernel};
  kernel.launch(stream, Grid(stream.device().target().multiprocessors), a, b, c);
}

} // namespace tile_matmul

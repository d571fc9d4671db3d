// Pooling as a user's kernels. A unit makes one vector of one pixel's channels.
// They are unchecked, since checks keep a unit's loads from overlapping.
// The simulator checks them all the same.
#include "pooling.hpp"

#include <kiln/kiln.hpp>

namespace resnet {
namespace {

using namespace kiln;

void max_pool_kernel(Scope& s, In<Float> x, Out<Float> y) {
  Int i = s.absolute_pos();
  s.if_(i < y.len(), [&] {
    const auto at = View(y).coords_of(i);
    // A tap in the padding reads the edge again, which changes no maximum and needs no branch.
    const auto tap = [&](int number) -> Float {
      Int row = clamp((2 * at[1]) + ((number / 3) - 1), 0, x.shape(1) - 1);
      Int column = clamp((2 * at[2]) + ((number % 3) - 1), 0, x.shape(2) - 1);
      return View(x)[{at[0], row, column, at[3]}];
    };
    Var largest = tap(0);
    for (int number = 1; number < 9; ++number) {
      largest = maximum(largest, tap(number));
    }
    y[i] = largest;
  });
}

/// `x` is [images, pixels, channels].
void average_pool_kernel(Scope& s, In<Float> x, Out<Float> y) {
  Int i = s.absolute_pos();
  s.if_(i < y.len(), [&] {
    const auto at = View(y).coords_of(i);
    Var total = s.constant(0, f32, x.vector_size());
    // The last stage has 7 rows of 7 pixels, so a whole row's loads are in flight at once.
    for (Int pixel : s.range(x.shape(1)).unroll(7)) {
      total += widen(View(x)[{at[0], pixel, at[1]}]);
    }
    y[i] = cast(total / cast(x.shape(1), f32), y.dtype());
  });
}

} // namespace

Tensor max_pool(const Stream& stream, const Tensor& x) {
  static const Kernel kernel{"max_pool", max_pool_kernel, {.checked = false}};
  const Dims& shape = x.shape();
  Tensor y = stream.empty(x.dtype(), {shape[0], (shape[1] + 1) / 2, (shape[2] + 1) / 2, shape[3]});
  const int lanes = widest_vector(x, y);
  kernel.launch(stream, Grid::covering(y.size() / lanes), x.vectorized(lanes), y.vectorized(lanes));
  return y;
}

Tensor average_pool(const Stream& stream, const Tensor& x) {
  static const Kernel kernel{"average_pool", average_pool_kernel, {.checked = false}};
  constexpr int units = 64; // The result is small, so only small cubes reach every multiprocessor.
  const Dims& shape = x.shape();
  const Tensor pixels = x.reshape({shape[0], shape[1] * shape[2], shape[3]});
  Tensor y = stream.empty(x.dtype(), {shape[0], shape[3]});
  const int lanes = widest_vector(pixels, y);
  kernel.launch(stream, Grid::covering(y.size() / lanes, units), pixels.vectorized(lanes),
                y.vectorized(lanes));
  return y;
}

} // namespace resnet

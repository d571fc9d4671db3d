// A convolution by its definition, on the host.
#pragma once

#include "tests/support/numbers.hpp"

#include <kiln/kernels/conv.hpp>

namespace kiln::test {

/// Values in row-major order.
struct Block {
  /// Integers from -2 to 2 that depend on the seed, so that every sum of their products is exact.
  static Block small_integers(const Dims& shape, int seed);

  Dims shape;
  Values values;
};

/// With channels last and two spatial axes. It takes the window and the groups from the options.
Block convolved(const Block& x, const Block& weights, const ops::ConvOptions& options);

} // namespace kiln::test

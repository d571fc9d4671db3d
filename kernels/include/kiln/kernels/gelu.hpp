// The GELU activation, x * (1 + erf(x / sqrt(2))) / 2.
#pragma once

#include <kiln/frontend/functions.hpp>
#include <kiln/runtime/stream.hpp>

namespace kiln::ops {

/// In a kernel. Narrow floats are computed in f32.
[[nodiscard]] KILN_API Float gelu(const Float& x);

/// Of each element of a tile.
template <Tiled T> [[nodiscard]] auto gelu(const T& x, Location at = Location::current()) {
  const auto each = [](std::initializer_list<kiln::detail::Term> run) {
    return gelu(Float(*run.begin()->value())).value();
  };
  return kiln::detail::unary(each, x, at);
}

/// Of each element of any view of floats, in a new contiguous tensor.
[[nodiscard]] KILN_API Tensor gelu(const Stream& stream, const Tensor& x);

/// Writes to `out`, which has the shape and the dtype of `x`. It may be the same view as `x`, but
/// may not otherwise overlap it.
KILN_API void gelu(const Stream& stream, const Tensor& x, const Tensor& out);

} // namespace kiln::ops

// The functions that a matmul can apply to its result by name.
#pragma once

#include <kiln/frontend/functions.hpp>

namespace kiln::ops {

/// Each keeps a NaN.
enum class Activation : std::uint8_t {
  None,
  Relu,     ///< max(x, 0)
  Gelu,     ///< x * (1 + erf(x / sqrt(2))) / 2
  GeluTanh, ///< x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2
  Silu,     ///< x / (1 + exp(-x))
};

/// In a kernel. Narrow floats are computed in f32, and only `Relu` takes integers.
[[nodiscard]] KILN_API Number activate(const Number& x, Activation activation);

/// Of each element of a tile.
template <Tiled T>
[[nodiscard]] auto activate(const T& x, Activation activation, Location at = Location::current()) {
  const auto each = [=](std::initializer_list<kiln::detail::Term> run) {
    return activate(Number(*run.begin()->value()), activation).value();
  };
  return kiln::detail::unary(each, x, at);
}

} // namespace kiln::ops

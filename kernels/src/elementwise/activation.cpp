// The tanh form of gelu is x * sigmoid(2u), so it shares silu's one exponential and one division.
#include "ir/src/fail.hpp"
#include "ir/src/text/quote.hpp"

#include <kiln/frontend/language.hpp>
#include <kiln/kernels/activation.hpp>
#include <kiln/kernels/gelu.hpp>

#include <fmt/format.h>

#include <array>
#include <numbers>

namespace kiln::ops {
namespace {

/// In the order of Activation.
constexpr auto activation_names =
    std::to_array<std::string_view>({"none", "relu", "gelu", "gelu_tanh", "silu"});

/// x / (1 + 2^power). In f32, each of the GPU's two quick instructions is within 2 ulps.
Float gated(const Float& x, const Float& power) {
  return x.dtype() == f64 ? x / (1 + exp2(power)) : x * approx::recip(1 + approx::exp2(power));
}

} // namespace

Activation activation_named(std::string_view name) {
  const auto* found = std::ranges::find(activation_names, name);
  if (found == activation_names.end()) {
    detail::fail(ErrorKind::InvalidArgument, "there is no activation {}; name one of {}",
                 detail::quote(name), fmt::join(activation_names, ", "));
  }
  return static_cast<Activation>(found - activation_names.begin());
}

Number activate(const Number& x, Activation activation) {
  using std::numbers::log2e;
  constexpr double slope = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * log2e;
  constexpr double cubic = 0.044715;
  switch (activation) {
  case Activation::None: return x;
  case Activation::Relu: return select(x < 0, 0, x);
  case Activation::Gelu: return gelu(x.as<Float>());
  default:
    const Float wide = widen(x.as<Float>());
    const Float power = activation == Activation::Silu
                            ? wide * -log2e
                            : wide * (slope + (wide * wide * (slope * cubic)));
    return kiln::cast(gated(wide, power), x.dtype());
  }
}

} // namespace kiln::ops

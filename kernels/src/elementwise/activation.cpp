// The tanh form of gelu is x * sigmoid(2u), so it shares silu's one exponential and one division.
#include "ir/src/fail.hpp"
#include "ir/src/text/quote.hpp"

#include <kiln/frontend/language.hpp>
#include <kiln/kernels/activation.hpp>
#include <kiln/kernels/gelu.hpp>

#include <fmt/format.h>

#include <array>
#include <numbers>
#include <span>
#include <vector>

namespace kiln::ops {
namespace {

/// In the order of Activation.
constexpr auto activation_names =
    std::to_array<std::string_view>({"none", "relu", "gelu", "gelu_tanh", "silu"});

/// x / (1 + 2^power). In f32, each of the GPU's two quick instructions is within 2 ulps.
Float gated(const Float& x, const Float& power) {
  return x.dtype() == f64 ? x / (1 + exp2(power)) : x * approx::recip(1 + approx::exp2(power));
}

/// The chance that a standard normal value lies below an f32, within 2e-7. With erf, an epilogue
/// would have twice the instructions.
Float normal_below(const Float& x) {
  // A minimax fit of the logarithm of the chance above |x|, weighted by that chance. It falls
  // without end, so it needs no clamp. The highest power comes first.
  constexpr std::array terms{-2.83490726e-6, 3.93776281e-5, -1.86179954e-4,
                             -1.36937015e-4, 7.06342096e-3, -5.24961799e-2,
                             -0.45920819,    -1.15110517,   -1.0};
  const Float distance = abs(x);
  std::vector<Float> sums{(distance * terms[0]) + terms[1]};
  for (const double term : std::span(terms).subspan(2)) {
    sums.push_back((distance * sums.back()) + term);
  }
  const Float tail = approx::exp2(sums.back());
  return select(x < 0, tail, 1 - tail);
}

Float quick_gelu(const Float& x) {
  const Float wide = widen(x);
  return kiln::cast(wide * normal_below(wide), x.dtype());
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
  case Activation::Gelu: return x.dtype() == f64 ? gelu(x.as<Float>()) : quick_gelu(x.as<Float>());
  default:
    const Float wide = widen(x.as<Float>());
    const Float power = activation == Activation::Silu
                            ? wide * -log2e
                            : wide * (slope + (wide * wide * (slope * cubic)));
    return kiln::cast(gated(wide, power), x.dtype());
  }
}

} // namespace kiln::ops

// Each smooth activation is x times a gate between 0 and 1. For a negative x the gate is computed
// directly, and never as 1 minus something, so a small result keeps its digits.
#include "kernels/src/map/activation.hpp"

#include "kernels/src/common/throw_error.hpp"

#include <kiln/frontend/language.hpp>
#include <kiln/ir/quote.hpp>
#include <kiln/kernels/gelu.hpp>

#include <fmt/format.h>

#include <array>
#include <numbers>
#include <span>

namespace kiln {
namespace detail {
namespace {

/// `approx::exp2` and `approx::recip` give nothing below 2^-126. The rough formulas make their gate
/// so many powers of two larger, which reaches the least bf16.
constexpr int gate_lift = 16;
constexpr double gate_drop = 1.0 / (1 << gate_lift);

/// The coefficients start with the constant one.
Float horner(const Float& x, std::span<const double> terms) {
  return terms.size() == 2 ? (x * terms[1]) + terms[0]
                           : (x * horner(x, terms.subspan(1))) + terms[0];
}

/// Of an f32, within 2^-16 of the result up to |x| = 2, and 2^-11 in the farthest tail.
Float rough_gelu(const Float& x) {
  // A minimax fit of log2 of the chance that a standard normal value exceeds |x|. It falls without
  // end, so it needs no clamp.
  constexpr std::array terms{gate_lift - 0.9999924, -1.15132439,    -0.458162844, -0.0544154644,
                             0.00883478113,         -0.00105500442, 8.7634995e-5, -4.73013324e-6,
                             1.47890916e-7,         -2.02150852e-9};
  const Float tail = approx::exp2(horner(abs(x), terms)) * gate_drop;
  return x * select(x < 0, tail, 1 - tail);
}

/// Of an f32. With `erfc`, it would take a GPU nearly twice the instructions, and the rounding of
/// x / sqrt(2) would cost x^2 ulps.
Float precise_gelu(const Float& x) {
  // The chance above a = |x| is root^2 P(a / (a + 3) - 1/2) / (a + 3), with root = e^(-a^2 / 4).
  // The root is a normal number wherever the result is not 0. P is a minimax fit, within 2^-23.7.
  constexpr std::array terms{0.729083657, -1.01866472,  0.920077324,  -0.378044575, -0.167681411,
                             0.221471414, 0.0687864795, -0.115148269, -0.0676218569};
  constexpr double four_ln2 = 4 * std::numbers::ln2;
  const Float a = min(abs(x), 32);
  const Float inverse = approx::recip(a + 3);
  const Float square = a * a;
  const Float power = square * (-1 / four_ln2);
  const Float root = approx::exp2(power);
  // What the roundings of the square and of the power have taken from a^2.
  const Float lost = fma(power, four_ln2, square) + fma(a, a, -square);
  const Float part = horner(fma(a, inverse, -0.5), terms) * inverse * root;
  const Float corrected = fma(part * -0.5, lost, part);
  return select(x < 0, x * corrected * root, x * fma(-corrected, root, 1));
}

/// x / (1 + 2^(-x * rate)), for an f32 and a positive rate.
Float rough_logistic(const Float& x, const Float& rate) {
  return x * (approx::recip(gate_drop + approx::exp2(fma(-x, rate, -gate_lift))) * gate_drop);
}

/// The same for an f32 or an f64. The root of the power is normal wherever the result is not 0.
Float precise_logistic(const Float& x, const Float& rate) {
  const Float root = approx::exp2(abs(x) * rate * -0.5);
  const Float share = x * approx::recip(fma(root, root, 1));
  return select(x < 0, share * root * root, share);
}

/// The tanh form of gelu is x * sigmoid(2u), so it differs from silu only in this.
Float logistic_rate(const Float& x, ops::Activation activation) {
  using std::numbers::log2e;
  constexpr double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * log2e;
  constexpr double cubic = 0.044715;
  return activation == ops::Activation::Silu ? Scope(x.value().builder()).constant(log2e, x.dtype())
                                             : slope + (x * x * (slope * cubic));
}

Float smooth_activation(const Float& x, ops::Activation activation, StorageType stored) {
  const bool is_rough = x.dtype() == f32 && kind_of(stored) == Kind::Float && size_of(stored) < 4;
  if (activation != ops::Activation::Gelu) {
    return (is_rough ? rough_logistic : precise_logistic)(x, logistic_rate(x, activation));
  }
  if (x.dtype() == f64) {
    return 0.5 * x * erfc(x * (-1 / std::numbers::sqrt2));
  }
  return is_rough ? rough_gelu(x) : precise_gelu(x);
}

} // namespace

Number activate_for(StorageType stored, const Number& x, ops::Activation activation) {
  switch (activation) {
  case ops::Activation::None: return x;
  case ops::Activation::Relu: return select(x < 0, 0, x);
  default: return cast(smooth_activation(widen(x.as<Float>()), activation, stored), x.dtype());
  }
}

} // namespace detail

Number ops::activate(const Number& x, Activation activation) {
  return detail::activate_for(x.dtype(), x, activation);
}

Float ops::gelu(const Float& x) { return activate(x, Activation::Gelu).as<Float>(); }

} // namespace kiln

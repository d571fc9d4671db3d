// The formula of each inexact function. They take f32 or f64, and append their result last.
//
// The polynomials are minimax fits by the Remez exchange. The error given with each is that of its
// rounded coefficients in exact arithmetic, first for f32 and then for f64.
#pragma once

#include "ir/src/math/pair.hpp"

#include <numbers>

namespace kiln::detail::formulas {

Term exp(Term x);
Term exp2(Term x);
/// Only for f32. A result below 2^-126 is 0.
Term flushing_exp2(Term x);
Term expm1(Term x);
Term sinh(Term x);
Term cosh(Term x);
Term tanh(Term x);

Term log(Term x);
Term log2(Term x);
Term log1p(Term x);
Term asinh(Term x);
Term acosh(Term x);
Term atanh(Term x);

Term pow(Term a, Term b);
Term hypot(Term a, Term b);
Term erf(Term x);
Term erfc(Term x);

Term sin(Term x);
Term cos(Term x);
Term tan(Term x);

Term asin(Term x);
Term acos(Term x);
Term atan(Term x);
Term atan2(Term y, Term x);

/// e to the power of a pair. Where the high part is far out of range, the low one may be anything.
Term exp(Pair x);

/// The number 2^exponent (1 + fraction), with 1 + fraction between sqrt(1/2) and sqrt(2).
struct Factored {
  Term exponent;
  Term fraction;
};

/// Exact for a positive, finite `x`. Any other gives some finite numbers.
Factored factor(Term x);

/// `logarithm` where `x` is positive and finite, and elsewhere what any logarithm of `x` is.
Term with_log_limits(Term x, Term logarithm);

inline constexpr Constant ln_2{std::numbers::ln2_v<float>, std::numbers::ln2};
inline constexpr Constant log2_e{std::numbers::log2e_v<float>, std::numbers::log2e};
inline constexpr Constant half_pi{std::numbers::pi_v<float> / 2, std::numbers::pi / 2};

/// What rounding took from each of those.
inline constexpr Constant ln_2_low{-0x1.05c61p-29F, 0x1.abc9e3b39803fp-56};
inline constexpr Constant log2_e_low{0x1.4ae0cp-26F, 0x1.777d0ffda0d24p-56};
inline constexpr Constant half_pi_low{-0x1.777a5cp-25F, 0x1.1a62633145c07p-54};

} // namespace kiln::detail::formulas

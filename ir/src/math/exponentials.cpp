// The exponentials and the hyperbolic functions. Each writes e^x as 2^n e^r with a small r.
#include "ir/src/math/functions.hpp"

#include <array>

namespace kiln::detail::formulas {
namespace {

/// 1 + r P(r) is e^r for |r| <= ln(2) / 2. The error is 2^-23.9 and 2^-58.3 where r < 0, and
/// twice that elsewhere, as the ulp is.
constexpr std::array exp_f32{0.999999464F, 0.499991417F, 0.166681737F, 0.0418989137F,
                             0.00826274883F};
constexpr std::array exp_f64{1.0,
                             0.5000000000000008,
                             0.166666666666663,
                             0.0416666666665485,
                             0.008333333333559382,
                             0.0013888888939703728,
                             0.00019841269378528437,
                             2.4801496539122358e-05,
                             2.755769183882392e-06,
                             2.7629184979945434e-07,
                             2.496899061509235e-08};

// NOLINTBEGIN(modernize-use-std-numbers): fitted coefficients only resemble those numbers.
/// 1 + r P(r) is 2^r for |r| <= 1/2. The error is 2^-23.9 and 2^-58.1, in the same way.
constexpr std::array exp2_f32{0.693146825F, 0.24022238F, 0.05550896F, 0.00967172161F,
                              0.00132245664F};
constexpr std::array exp2_f64{0.6931471805599454,     0.2402265069591011,     0.05550410866481583,
                              0.009618129107602062,   0.001333355814753224,   0.0001540353044776773,
                              1.5252732912241485e-05, 1.3215439595214414e-06, 1.0178401814413e-07,
                              7.073095629949771e-09,  4.408475983141381e-10};
// NOLINTEND(modernize-use-std-numbers)

/// r + r^2 P(r) is e^r - 1 for |r| <= ln(2) / 2, with a relative error of 2^-31.0 and 2^-61.6.
constexpr std::array expm1_f32{0.5F,           0.166666657F,   0.0416664928F,
                               0.00833354425F, 0.00139323401F, 0.000197634465F};
constexpr std::array expm1_f64{0.5,
                               0.16666666666666677,
                               0.041666666666666685,
                               0.00833333333332179,
                               0.0013888888888893695,
                               0.000198412698853735,
                               2.4801587279032352e-05,
                               2.7557245103130184e-06,
                               2.7557329385332164e-07,
                               2.5108709908038553e-08,
                               2.089400214579194e-09};

/// r + r^2 P(r) is (1 - e^(-2 r)) / 2 for |r| <= ln(2) / 4, with a relative error of 2^-26.1.
constexpr std::array tanh_f32{-0.99999994F, 0.666661859F, -0.333339483F, 0.133860365F,
                              -0.0443862081F};

/// Here n is twice the exponent's bias, which is as far as `scaled` goes.
constexpr Constant exp_reach{176, 1418};
constexpr Constant exp2_reach{254, 2046};
/// Just past where sinh and cosh overflow. A quarter of e^x is still finite.
constexpr Constant hyperbolic_reach{89.5F, 710.5};
/// Below this, expm1, sinh and tanh round to their operand.
constexpr Constant linear_below{0x1p-25F, 0x1p-54};

/// An integer n as a float, and n plus some offset in the low bits of an integer.
struct Exponent {
  Term n;
  Term bits;
};

Exponent nearest_exponent(Term x, Constant factor, int offset) {
  const double shift = rounder(x, offset);
  const Term sum = fma(x, factor, shift);
  return {sum - shift, as_unsigned(sum)};
}

/// x 2^n, given n plus twice the bias. Two factors reach the subnormals and infinity. At the lowest
/// n they are zero, so that e^-inf does not pay for a processor's slow handling of underflow.
Term scaled(Term x, Term bits) {
  const Term half = bits >> 1;
  return x * with_exponent(half) * with_exponent(bits - half);
}

/// e^r - 1, for r = x - n ln(2) + low.
Pair reduced_expm1(Term x, Term n, Term low) {
  const Pair r = ordered_sum(fma(n, -ln_2, x), low);
  const Term curve = polynomial(r.high, expm1_f32, expm1_f64);
  return ordered_sum(r.high, fma(r.high * r.high, curve, fma(r.low, r.high, r.low)));
}

/// e^x / 4 - less, where `less` is 0 or 1/4.
Pair quarter_exp(Term x, double less) {
  const auto [n, bits] = nearest_exponent(x, log2_e, exponent_bias(x) - 2);
  const Pair excess = reduced_expm1(x, n, n * -ln_2_low);
  const Term scale = with_exponent(bits);
  const Pair sum = ordered_sum(less == 0 ? scale : scale - less, scale * excess.high);
  return {sum.high, fma(scale, excess.low, sum.low)};
}

/// q / (q + c).
Pair share(Pair q, double c) {
  const Pair sum = exact_sum(q.high, c);
  return quotient(q, {sum.high, sum.low + q.low});
}

/// (1 - e^(-2 a)) / (1 + e^(-2 a)). The two sides round apart, so that neither takes on the other's
/// error. One part of ln(2) is enough, as the result flattens faster than that error grows.
Term single_tanh(Term x) {
  const Term a = at_most(abs(x), 10);
  const auto [n, bits] = nearest_exponent(a, {-2 * log2_e.for_f32, 0}, exponent_bias(x));
  const Term r = fma(n, ln_2.for_f32 / 2, a);
  const Term drop = fma(r * r, polynomial(r, tanh_f32), r);
  const Term scale = with_exponent(bits);
  const Term above = fma(scale, drop, fma(scale, -0.5, 0.5));
  const Term below = fma(-scale, drop, fma(scale, 0.5, 0.5));
  return copysign(above / below, x);
}

} // namespace

Term exp(Term x) {
  const Term within = at_most(at_least(x, -exp_reach), exp_reach);
  const auto [n, bits] = nearest_exponent(within, log2_e, 2 * exponent_bias(x));
  const Term r = fma(n, -ln_2_low, fma(n, -ln_2, within));
  return scaled(fma(r, polynomial(r, exp_f32, exp_f64), 1), bits);
}

Term exp(Pair x) {
  const Term within = at_most(at_least(x.high, -exp_reach), exp_reach);
  const auto [n, bits] = nearest_exponent(within, log2_e, 2 * exponent_bias(within));
  const Term low = select(within == x.high, x.low, 0);
  const Pair excess = reduced_expm1(within, n, fma(n, -ln_2_low, low));
  const Pair sum = ordered_sum(1, excess.high);
  return scaled(sum.high + (sum.low + excess.low), bits);
}

Term exp2(Term x) {
  const Term within = at_most(at_least(x, -exp2_reach), exp2_reach);
  const double shift = rounder(x, 2 * exponent_bias(x));
  const Term sum = within + shift;
  const Term r = within - (sum - shift);
  return scaled(fma(r, polynomial(r, exp2_f32, exp2_f64), 1), as_unsigned(sum));
}

// Adding n to the exponent field is exact among the normal numbers, and 128 makes it infinity's.
Term flushing_exp2(Term x) {
  const Term within = at_most(x, 128);
  const double shift = rounder(x, 0);
  const Term sum = within + shift;
  const Term r = within - (sum - shift);
  const Term power = fma(r, polynomial(r, exp2_f32), 1);
  const Term normal = as_float(as_unsigned(power) + (as_unsigned(sum) << fraction_bits(x)));
  return select(apply(Op::GreaterEqual, {x, -126}), normal, at_least(x, 0));
}

Term expm1(Term x) {
  const Term within = at_most(at_least(x, -40), hyperbolic_reach);
  return select(abs(x) < linear_below, x, 4 * rounded(quarter_exp(within, 0.25)));
}

/// With E = e^|x| - 1, it is (E + E / (E + 1)) / 2, in which nothing cancels.
Term sinh(Term x) {
  const Term a = abs(x);
  const Pair q = quarter_exp(at_most(a, hyperbolic_reach), 0.25);
  const Term half = q.high + fma(rounded(share(q, 0.25)), 0.25, q.low);
  return select(a < linear_below, x, copysign(2 * half, x));
}

Term cosh(Term x) {
  const Pair q = quarter_exp(at_most(abs(x), hyperbolic_reach), 0);
  return 2 * (q.high + (q.low + (0.0625 / rounded(q))));
}

/// With E = e^(2 |x|) - 1, it is E / (E + 2).
Term tanh(Term x) {
  if (x.is_f32()) {
    return single_tanh(x);
  }
  const Term a = abs(x);
  const Pair q = quarter_exp(2 * at_most(a, 20), 0.25);
  return select(a < linear_below, x, copysign(rounded(share(q, 0.5)), x));
}

} // namespace kiln::detail::formulas

// pow and hypot.
#include "ir/src/math/functions.hpp"

#include <array>

namespace kiln::detail::formulas {
namespace {

// NOLINTBEGIN(modernize-use-std-numbers): fitted coefficients only resemble those numbers.
/// s P(s^2) is 2 atanh(s) / ln(2) for |s| <= 3 - sqrt(8), with a relative error of 2^-37.7.
constexpr std::array short_log2{2.8853900817900873, 0.961796673341276, 0.577083585129014,
                                0.4116727074230721, 0.3407303329148757};

/// 1 + r P(r) is 2^r for |r| <= 1/2, with a relative error of 2^-28.9.
constexpr std::array short_exp2{0.6931472028522302,   0.24022647915200013,  0.055503324749973264,
                                0.009618437111035586, 0.001339887321367484, 0.00015353435689510078};
// NOLINTEND(modernize-use-std-numbers)

/// 2 s + 2/3 s^3 + s^5 P(s^2) is 2 atanh(s) for |s| <= 3 - sqrt(8), with a relative error of
/// 2^-66.2.
constexpr std::array long_log{0.4000000000000225,  0.2857142857010216,  0.22222222519479495,
                              0.18181784404445384, 0.15386755675940775, 0.1325685488604942,
                              0.13195996362528034};

/// a^b for a >= 0. The exponential magnifies the logarithm's error a hundredfold, so both are
/// computed in f64.
Term single_power(Term a, Term b) {
  const auto [k, fraction] = factor(a);
  const Term f = cast(fraction, f64);
  const Term s = f / (f + 2);
  const Term logarithm = fma(s, polynomial(s * s, short_log2), cast(with_log_limits(a, k), f64));
  const Term power = at_most(at_least(cast(b, f64) * logarithm, -200), 200);
  const double shift = rounder(power, exponent_bias(power));
  const Term sum = power + shift;
  const Term r = power - (sum - shift);
  return cast(fma(r, polynomial(r, short_exp2), 1) * with_exponent(as_unsigned(sum)), f32);
}

/// The logarithm of an f64 to about 64 bits. log(1 + f) is 2 atanh(s), for s = f / (2 + f).
Pair precise_log(Term x) {
  const auto [k, f] = factor(x);
  const Pair s = quotient({f, like(f, 0)}, ordered_sum(2, f));
  const Pair z = product(s, s);
  const Term curve = polynomial(z.high, long_log);
  const Pair series = ordered_sum({like(f, 0x1.5555555555555p-1), like(f, 0x1.5555555555555p-55)},
                                  product(z, {curve, like(f, 0)}));
  const Pair of_fraction = ordered_sum({2 * s.high, 2 * s.low}, product(product(z, s), series));
  const Pair whole = exact_product(k, ln_2);
  return ordered_sum({whole.high, fma(k, ln_2_low, whole.low)}, of_fraction);
}

/// a^b for a >= 0.
Term double_power(Term a, Term b) {
  const Pair logarithm = precise_log(a);
  const Pair power = exact_product(b, with_log_limits(a, logarithm.high));
  return exp(Pair{power.high, fma(b, logarithm.low, power.low)});
}

} // namespace

Term pow(Term a, Term b) {
  const Term base = abs(a);
  const Term power = a.is_f32() ? single_power(base, b) : double_power(base, b);
  const Term size = select((b == 0) | (base == 1), 1, power);
  const Term whole = round_even(b);
  const Term half = 0.5 * b;
  const Term is_odd = (whole == b) & (round_even(half) != half);
  const Term is_complex = (a < 0) & (a > -infinite) & (whole != b);
  return select(is_complex, not_a_number, select(is_odd, copysign(size, a), size));
}

Term hypot(Term a, Term b) {
  // Scaling by this brings whatever lies past the limits to where its square is normal.
  constexpr Constant up{0x1p90F, 0x1p700};
  constexpr Constant down{0x1p-90F, 0x1p-700};
  const Term size_a = abs(a);
  const Term size_b = abs(b);
  const Term sum = size_a + size_b;
  const Term is_large = sum > Constant{0x1p50F, 0x1p400};
  const Term is_small = sum < Constant{0x1p-50F, 0x1p-400};
  const Term one = like(a, 1);
  const Term scale = select(is_large, down, select(is_small, up, one));
  const Term x = a * scale;
  const Term y = b * scale;
  const Term length = sqrt(fma(x, x, y * y)) * select(is_large, up, select(is_small, down, one));
  // An infinity wins even over a NaN.
  return select((size_a == infinite) | (size_b == infinite), infinite, length);
}

} // namespace kiln::detail::formulas

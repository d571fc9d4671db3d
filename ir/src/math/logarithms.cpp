// The logarithms and the inverse hyperbolic functions. Each writes its operand as 2^k (1 + f).
#include "ir/src/math/functions.hpp"

#include <array>
#include <bit>
#include <numbers>
#include <optional>

namespace kiln::detail::formulas {
namespace {

/// f + f^2 P(f) is log(1 + f) for sqrt(1/2) <= 1 + f <= sqrt(2), with a relative error of 2^-27.8.
constexpr std::array log_f32{-0.499999881F, 0.333333254F,  -0.250016093F,
                             0.200020045F,  -0.166084096F, 0.141808555F,
                             -0.132480919F, 0.129129305F,  -0.0761895999F};

/// 2 s + s^3 P(s^2) is 2 atanh(s) for |s| <= 3 - sqrt(8), with a relative error of 2^-59.4.
constexpr std::array log_f64{0.6666666666666734,  0.39999999999416924, 0.28571428741936833,
                             0.22222198615776342, 0.1818356226541061,  0.1531409997908646,
                             0.14795483835840798};

/// From here on, asinh(x) and acosh(x) are log(2 x), and 1 + x is x. The square is still finite.
constexpr double logarithmic_above = 0x1p60;

/// The bits of sqrt(1/2).
std::uint64_t lowest_factor(Term x) {
  return x.is_f32() ? std::bit_cast<std::uint32_t>(std::numbers::sqrt2_v<float> / 2)
                    : std::bit_cast<std::uint64_t>(std::numbers::sqrt2 / 2);
}

/// Takes the bits of a float less those of sqrt(1/2). Few processors convert vectors of i64.
Factored factor_bits(Term distance, Term x) {
  const Term exponent = cast(as_signed(distance) >> fraction_bits(x), i32);
  return {cast(exponent, x.type().dtype),
          as_float((distance & fraction_mask(x)) + lowest_factor(x)) - 1};
}

/// log(1 + f) - f.
Term log_excess(Term f) {
  if (f.is_f32()) {
    return f * f * polynomial(f, log_f32);
  }
  // log(1 + f) is 2 atanh(s), and 2 s is f - f^2 / 2 + s f^2 / 2. So s rounds only in a small term.
  const Term s = f / (f + 2);
  const Term z = s * s;
  const Term half = 0.5 * f;
  return fma(-half, f, s * fma(half, f, z * polynomial(z, log_f64)));
}

/// log(1 + x), plus ln(2) where `is_doubled` holds.
Term shifted_log(Term x, std::optional<Term> is_doubled) {
  const Term sum = x + 1;
  const Term lost = (x - (sum - 1)) / sum;
  const auto [exponent, f] = factor_bits(as_unsigned(sum) - lowest_factor(x), x);
  const Term k = is_doubled ? select(*is_doubled, exponent + 1, exponent) : exponent;
  return with_log_limits(sum, fma(k, ln_2, f + (log_excess(f) + fma(k, ln_2_low, lost))));
}

} // namespace

Factored factor(Term x) {
  // A subnormal is scaled up as a float, and down again as bits, to an exponent below the lowest.
  const std::uint64_t lift = std::uint64_t{64} << fraction_bits(x);
  const Term is_subnormal = x < Constant{0x1p-126F, 0x1p-1022};
  const Term bits = select(is_subnormal, as_unsigned(x * 0x1p64) - lift, as_unsigned(x));
  return factor_bits(bits - lowest_factor(x), x);
}

Term with_log_limits(Term x, Term logarithm) {
  const Term outside = select(x == 0, like(x, -infinite), not_a_number);
  return select(x > 0, select(x < infinite, logarithm, x), outside);
}

Term log(Term x) {
  const auto [k, f] = factor(x);
  // In f32, ln(2) happens to round by only a thirtieth of an ulp.
  const Term rest =
      x.is_f32() ? fma(f * f, polynomial(f, log_f32), f) : f + fma(k, ln_2_low, log_excess(f));
  return with_log_limits(x, fma(k, ln_2, rest));
}

Term log2(Term x) {
  const auto [k, f] = factor(x);
  return with_log_limits(x, k + fma(f, log2_e, fma(log_excess(f), log2_e, f * log2_e_low)));
}

Term log1p(Term x) { return select(x == 0, x, shifted_log(x, std::nullopt)); }

/// log(a + sqrt(a^2 + 1)), with the 1 taken out of the root so that nothing cancels.
Term asinh(Term x) {
  const Term a = abs(x);
  const Term is_large = a > logarithmic_above;
  const Term excess = fma(a, a / (1 + sqrt(fma(a, a, 1))), a);
  return copysign(shifted_log(select(is_large, a, excess), is_large), x);
}

/// log(x + sqrt(x^2 - 1)), in terms of x - 1.
Term acosh(Term x) {
  const Term t = x - 1;
  const Term is_large = x > logarithmic_above;
  const Term excess = t + sqrt(fma(t, t, t + t));
  return select(x < 1, not_a_number, shifted_log(select(is_large, x, excess), is_large));
}

/// log((1 + a) / (1 - a)) / 2.
Term atanh(Term x) {
  const Term a = abs(x);
  const Term twice = a + a;
  const Term size = 0.5 * shifted_log(fma(twice, a / (1 - a), twice), std::nullopt);
  return select(a > 1, not_a_number, copysign(size, x));
}

} // namespace kiln::detail::formulas

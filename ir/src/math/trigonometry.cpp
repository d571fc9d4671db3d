// sin, cos and tan. Each writes its operand as n pi / 2 + r, with |r| <= pi / 4.
#include "ir/src/math/functions.hpp"

#include <array>

namespace kiln::detail::formulas {
namespace {

/// r + r^3 P(r^2) is sin(r) for |r| <= 1.01 pi / 4, with a relative error of 2^-27.8 and 2^-57.7.
constexpr std::array sin_f32{-0.166666538F, 0.00833210628F, -0.000195078843F};
constexpr std::array sin_f64{-0.16666666666666627,    0.008333333333321067,
                             -0.00019841269828696137, 2.7557313297712063e-06,
                             -2.5050695322158614e-08, 1.5893103567160084e-10};

/// 1 + r^2 P(r^2) is cos(r) there, with a relative error of 2^-32.7 and 2^-63.6.
constexpr std::array cos_f32{-0.5F, 0.0416666456F, -0.00138872978F, 2.44300845e-05F};
constexpr std::array cos_f64{-0.5,
                             0.04166666666666658,
                             -0.001388888888887097,
                             2.480158728752795e-05,
                             -2.7557313791566276e-07,
                             2.0875647491586436e-09,
                             -1.1355744192665345e-11};

constexpr Constant two_over_pi{0x1.45f306p-1F, 0x1.45f306dc9c883p-1};
/// What is left of pi / 2 after `half_pi` and `half_pi_low`.
constexpr Constant half_pi_lowest{-0x1.ee59dap-50F, -0x1.f1976b7ed8fbcp-110};
/// Up to here, those three parts are enough even for the angles nearest to a multiple of pi / 2.
constexpr Constant huge_angle{0x1p17F, 0x1p30};

/// The bits of 2 / pi after the point, as far as the largest f64 needs them.
constexpr auto two_over_pi_bits = std::to_array<std::uint64_t>(
    {0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
     0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
     0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
     0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
     0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab});

struct Angle {
  /// An integer whose two low bits are those of n.
  Term quadrant;
  Pair r;
};

/// Cody and Waite's reduction. Its first step is exact.
Angle reduce_angle(Term a) {
  const double shift = rounder(a, 0);
  const Term sum = fma(a, two_over_pi, shift);
  const Term n = sum - shift;
  const Pair second = exact_product(n, -half_pi_low);
  const Pair r = ordered_sum(fma(n, -half_pi, a), second.high);
  return {as_unsigned(sum), {r.high, r.low + fma(n, -half_pi_lowest, second.low)}};
}

/// A word of 2 / pi that has this many bits. Word 0 is the one before the point.
std::uint64_t two_over_pi_word(int index, int bits) {
  if (index == 0) {
    return 0;
  }
  const int start = (index - 1) * bits;
  return two_over_pi_bits.at(start / 64) << (start % 64) >> (64 - bits);
}

/// Three words of 2 / pi, from the first bit whose product with the ulp of the float is no multiple
/// of 4.
std::array<Term, 3> two_over_pi_window(Term float_bits) {
  const int bits = width(float_bits);
  const int offset = exponent_bias(float_bits) + fraction_bits(float_bits) + 2 - bits;
  const Term start = (float_bits >> fraction_bits(float_bits)) - offset;
  const int last_start = (2 * exponent_bias(float_bits)) - offset;

  llvm::SmallVector<Term, 4> words;
  for (int i = 0; i < 4; ++i) {
    words.push_back(like(start, two_over_pi_word(i, bits)));
  }
  for (int first = 1; first * bits <= last_start; ++first) {
    const Term is_reached = start > (first * bits) - 1;
    for (int i = 0; i < 4; ++i) {
      words[i] = select(is_reached, two_over_pi_word(first + i, bits), words[i]);
    }
  }
  const Term left = start & (bits - 1);
  const Term right = bits - left;
  const auto word = [&](int i) { return (words[i] << left) | (words[i + 1] >> right); };
  return {word(0), word(1), word(2)};
}

/// Payne and Hanek's reduction. It finds 2 a / pi modulo 4 in two words, with two bits before the
/// point. That leaves enough digits even where the most cancel: about 30 in f32 and 62 in f64.
Angle reduce_huge_angle(Term a) {
  const int bits = width(a);
  const Term float_bits = as_unsigned(a);
  const Term digits = (float_bits & fraction_mask(a)) | (fraction_mask(a) + 1);
  const auto [first, second, third] = two_over_pi_window(float_bits);
  const Term middle = digits * second;
  const Term low = middle + apply(Op::MultiplyHigh, {digits, third});
  const Term carry = cast(low < middle, low.type().dtype);
  const Term high = (digits * first) + apply(Op::MultiplyHigh, {digits, second}) + carry;
  const Term quadrant = ((high >> (bits - 3)) + 1) >> 1;

  // The rest is converted in halves of words, which a float holds exactly.
  const int half = bits / 2;
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  const double step = 1 / static_cast<double>(mask + 1);
  double weight = 4 * step;
  const auto weighted = [&](Term part) { return cast(part, a.type().dtype) * weight; };
  Pair turns{weighted(as_signed(high - (quadrant << (bits - 2))) >> half), like(a, 0)};
  for (const Term part : {high & mask, low >> half, low & mask}) {
    weight *= step;
    const Pair sum = ordered_sum(turns.high, weighted(part));
    turns = {sum.high, turns.low + sum.low};
  }
  const Pair r = product(turns, {like(a, half_pi), like(a, half_pi_low)});
  return {quadrant, ordered_sum(r.high, r.low)};
}

/// `function` of the angle a >= 0. A lane's result does not depend on whether another is huge.
Term of_angle(Term a, llvm::function_ref<Term(Angle)> function) {
  const Term usual = function(reduce_angle(a));
  const Term is_huge = (a > huge_angle) & (a < infinite);
  return a.writer->guard(is_huge, usual,
                         [&] { return select(is_huge, function(reduce_huge_angle(a)), usual); });
}

/// sin(r) - r.high, given the square of r.high.
Term sin_excess(Pair r, Term z) { return fma(r.high * z, polynomial(z, sin_f32, sin_f64), r.low); }

/// Negates `x` where the top bit of an integer is set.
Term flipped(Term x, Term sign) {
  return as_float(as_unsigned(x) ^ (sign & (std::uint64_t{1} << (width(x) - 1))));
}

Term sin_of(Angle angle) {
  const auto [quadrant, r] = angle;
  const Term z = r.high * r.high;
  const Term sine = r.high + sin_excess(r, z);
  const Term cosine = fma(z, polynomial(z, cos_f32, cos_f64), 1);
  return flipped(select((quadrant & 1) == 0, sine, cosine), quadrant << (width(z) - 2));
}

Term cos_of(Angle angle) { return sin_of({angle.quadrant + 1, angle.r}); }

Term tan_of(Angle angle) {
  const auto [quadrant, r] = angle;
  const Term z = r.high * r.high;
  const Pair sine = ordered_sum(r.high, sin_excess(r, z));
  const Pair cosine = ordered_sum(1, fma(z, polynomial(z, cos_f32, cos_f64), -r.high * r.low));
  const Term is_even = (quadrant & 1) == 0;
  const Pair ratio = quotient(select(is_even, sine, cosine), select(is_even, cosine, sine));
  return flipped(rounded(ratio), quadrant << (width(z) - 1));
}

} // namespace

Term sin(Term x) { return flipped(of_angle(abs(x), sin_of), as_unsigned(x)); }
Term cos(Term x) { return of_angle(abs(x), cos_of); }
Term tan(Term x) { return flipped(of_angle(abs(x), tan_of), as_unsigned(x)); }

} // namespace kiln::detail::formulas

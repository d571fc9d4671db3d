// Sums of two floats, for the steps of a formula that need more digits than one float has.
#pragma once

#include "ir/src/math/term.hpp"

namespace kiln::detail::formulas {

/// The number high + low.
struct Pair {
  Term high;
  Term low;
};

/// Exact if `a` is the larger in size, or is a multiple of the ulp of `b`.
inline Pair ordered_sum(Argument a, Argument b) {
  const Term sum = a + b;
  return {sum, (a - sum) + b};
}

/// Exact, whichever is the larger.
inline Pair exact_sum(Argument a, Argument b) {
  const Term sum = a + b;
  const Term of_b = sum - a;
  return {sum, (a - (sum - of_b)) + (b - of_b)};
}

/// Exact unless it overflows or underflows.
inline Pair exact_product(Argument a, Argument b) {
  const Term product = a * b;
  return {product, fma(a, b, -product)};
}

/// The high part of `a` must suit `ordered_sum`.
inline Pair ordered_sum(Pair a, Pair b) {
  const Pair sum = ordered_sum(a.high, b.high);
  return {sum.high, sum.low + (a.low + b.low)};
}

inline Pair product(Pair a, Pair b) {
  const Pair highs = exact_product(a.high, b.high);
  return {highs.high, fma(a.high, b.low, fma(a.low, b.high, highs.low))};
}

/// The low part of `b` must be within a few ulps of its high one.
inline Pair quotient(Pair a, Pair b) {
  const Term inverse = 1 / b.high;
  const Term guess = a.high * inverse;
  const Term minus_guess = -guess;
  return {guess, fma(minus_guess, b.low, fma(minus_guess, b.high, a.high) + a.low) * inverse};
}

inline Pair select(Term condition, Pair a, Pair b) {
  return {select(condition, a.high, b.high), select(condition, a.low, b.low)};
}

inline Term rounded(Pair x) { return x.high + x.low; }

} // namespace kiln::detail::formulas

// Integer arithmetic and bit operations, lane by lane. Those whose result depends on the width take
// any integer but `index`.
#pragma once

#include <kiln/frontend/functions.hpp>

namespace kiln {
namespace detail {

KILN_API ir::Value expand_floor_divide(std::initializer_list<Term> terms);
KILN_API ir::Value expand_floor_remainder(std::initializer_list<Term> terms);
KILN_API ir::Value expand_rotate_left(std::initializer_list<Term> terms);
KILN_API ir::Value expand_rotate_right(std::initializer_list<Term> terms);

} // namespace detail

/// `a / b` rounded down, where `/` rounds towards zero.
template <class A, detail::PairWith<A> B>
auto floor_divide(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(detail::expand_floor_divide, std::forward<A>(a), std::forward<B>(b), at);
}

/// What `floor_divide` leaves. It has the sign of `b`.
template <class A, detail::PairWith<A> B>
auto floor_remainder(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(detail::expand_floor_remainder, std::forward<A>(a), std::forward<B>(b), at);
}

/// `a + b`, which wraps even if it is signed.
template <class A, detail::PairWith<A> B>
auto wrapping_add(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::WrappingAdd, std::forward<A>(a), std::forward<B>(b), at);
}

/// `a - b`, which wraps even if it is signed.
template <class A, detail::PairWith<A> B>
auto wrapping_subtract(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::WrappingSubtract, std::forward<A>(a), std::forward<B>(b), at);
}

/// `a * b`, which wraps even if it is signed.
template <class A, detail::PairWith<A> B>
auto wrapping_multiply(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::WrappingMultiply, std::forward<A>(a), std::forward<B>(b), at);
}

/// `a + b`, or the nearest end of the dtype's range.
template <class A, detail::PairWith<A> B>
auto saturating_add(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::SaturatingAdd, std::forward<A>(a), std::forward<B>(b), at);
}

/// `a - b`, or the nearest end of the dtype's range.
template <class A, detail::PairWith<A> B>
auto saturating_subtract(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::SaturatingSubtract, std::forward<A>(a), std::forward<B>(b), at);
}

/// The top half of the full product.
template <class A, detail::PairWith<A> B>
auto multiply_high(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::MultiplyHigh, std::forward<A>(a), std::forward<B>(b), at);
}

/// The number of bits that are set.
template <ExpressionOrTile T> auto popcount(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::PopCount, std::forward<T>(x), at);
}

/// The zeros above the highest set bit. For 0, that is the width.
template <ExpressionOrTile T> auto leading_zeros(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::LeadingZeros, std::forward<T>(x), at);
}

/// The zeros below the lowest set bit. For 0, that is the width.
template <ExpressionOrTile T> auto trailing_zeros(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::TrailingZeros, std::forward<T>(x), at);
}

/// The bits in the opposite order.
template <ExpressionOrTile T> auto reverse_bits(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::ReverseBits, std::forward<T>(x), at);
}

/// Rotates towards the high end, by `count` modulo the width.
template <class A, detail::PairWith<A> B>
auto rotate_left(A&& x, B&& count, Location at = Location::current()) {
  return detail::binary(detail::expand_rotate_left, std::forward<A>(x), std::forward<B>(count), at);
}

/// Rotates towards the low end, by `count` modulo the width.
template <class A, detail::PairWith<A> B>
auto rotate_right(A&& x, B&& count, Location at = Location::current()) {
  return detail::binary(detail::expand_rotate_right, std::forward<A>(x), std::forward<B>(count),
                        at);
}

/// For u32: nibble k of the selector picks byte k of the result, 0 to 3 from `low` and 4 to 7 from
/// `high`. With 8 added, it gives that byte's sign in every bit.
template <class A, class B, class C>
  requires detail::OneKind<A, B, C>
auto permute_bytes(A&& low, B&& high, C&& selector, Location at = Location::current()) {
  return detail::ternary(ir::Op::PermuteBytes, std::forward<A>(low), std::forward<B>(high),
                         std::forward<C>(selector), at);
}

} // namespace kiln

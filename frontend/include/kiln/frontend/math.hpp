// Arithmetic beyond the operators, lane by lane. Every device gives the same bits for all of it.
#pragma once

#include <kiln/frontend/functions.hpp>

namespace kiln {
namespace detail {

KILN_API ir::Value expand_clamp(std::initializer_list<Term> terms);
KILN_API ir::Value expand_minimum(std::initializer_list<Term> terms);
KILN_API ir::Value expand_maximum(std::initializer_list<Term> terms);
KILN_API ir::Value expand_recip(std::initializer_list<Term> terms);

} // namespace detail

/// The magnitude of a float or an integer.
template <ExpressionOrTile T> auto abs(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Abs, std::forward<T>(x), at);
}

/// The lesser. A NaN loses to a number.
template <class A, detail::PairWith<A> B>
auto min(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::Min, std::forward<A>(a), std::forward<B>(b), at);
}

/// The greater. A NaN loses to a number.
template <class A, detail::PairWith<A> B>
auto max(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::Max, std::forward<A>(a), std::forward<B>(b), at);
}

/// The lesser, or NaN if either is one, as in NumPy.
template <class A, detail::PairWith<A> B>
auto minimum(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(detail::expand_minimum, std::forward<A>(a), std::forward<B>(b), at);
}

/// The greater, or NaN if either is one. So `maximum(x, 0)` is a ReLU that keeps NaN.
template <class A, detail::PairWith<A> B>
auto maximum(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(detail::expand_maximum, std::forward<A>(a), std::forward<B>(b), at);
}

/// `min(max(x, low), high)`.
template <class A, class B, class C>
  requires detail::OneKind<A, B, C>
auto clamp(A&& x, B&& low, C&& high, Location at = Location::current()) {
  return detail::ternary(detail::expand_clamp, std::forward<A>(x), std::forward<B>(low),
                         std::forward<C>(high), at);
}

/// For const handles, `std::min`, `std::max` and `std::clamp` would match as well as those above.
template <Kind K>
Handle<K> min(const Handle<K>& a, const Handle<K>& b, Location at = Location::current()) {
  return detail::binary(ir::Op::Min, a, b, at);
}
template <Kind K>
Handle<K> max(const Handle<K>& a, const Handle<K>& b, Location at = Location::current()) {
  return detail::binary(ir::Op::Max, a, b, at);
}

template <Kind K>
Handle<K> clamp(const Handle<K>& x, const Handle<K>& low, const Handle<K>& high,
                Location at = Location::current()) {
  return detail::ternary(detail::expand_clamp, x, low, high, at);
}

/// `a` where the condition holds, else `b`. Both are computed; `Scope::guard` computes only one.
template <class A, detail::PairWith<A> B>
auto select(Operand<Kind::Bool> condition, A&& a, B&& b, Location at = Location::current()) {
  return detail::elementwise<detail::common_kind<A, B>()>(ir::Op::Select, at, condition,
                                                          std::forward<A>(a), std::forward<B>(b));
}

/// `a * b + c` of floats, rounded once.
template <class A, class B, class C>
  requires detail::OneKind<A, B, C>
auto fma(A&& a, B&& b, C&& c, Location at = Location::current()) {
  return detail::ternary(ir::Op::Fma, std::forward<A>(a), std::forward<B>(b), std::forward<C>(c),
                         at);
}

/// The square root.
template <ExpressionOrTile T> auto sqrt(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Sqrt, std::forward<T>(x), at);
}

/// 1 / x, of a float.
template <ExpressionOrTile T> auto recip(T&& x, Location at = Location::current()) {
  return detail::unary(detail::expand_recip, std::forward<T>(x), at);
}

/// Rounds a float down.
template <ExpressionOrTile T> auto floor(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Floor, std::forward<T>(x), at);
}

/// Rounds a float up.
template <ExpressionOrTile T> auto ceil(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Ceil, std::forward<T>(x), at);
}

/// Rounds a float towards zero.
template <ExpressionOrTile T> auto trunc(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Trunc, std::forward<T>(x), at);
}

/// Rounds a float to the nearest integer, and ties away from zero.
template <ExpressionOrTile T> auto round(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Round, std::forward<T>(x), at);
}

/// Rounds a float to the nearest integer, and ties to even, as C's `rint` does.
template <ExpressionOrTile T> auto round_even(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::RoundEven, std::forward<T>(x), at);
}

/// The float `a` with the sign of `b`.
template <class A, detail::PairWith<A> B>
auto copysign(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::CopySign, std::forward<A>(a), std::forward<B>(b), at);
}

/// Whether a float is a NaN.
template <ExpressionOrTile T> auto is_nan(T&& x, Location at = Location::current()) {
  return detail::elementwise<Kind::Bool>(ir::Op::IsNan, at, std::forward<T>(x));
}

/// Whether a float is infinite, of either sign.
template <ExpressionOrTile T> auto is_inf(T&& x, Location at = Location::current()) {
  return detail::elementwise<Kind::Bool>(ir::Op::IsInf, at, std::forward<T>(x));
}

} // namespace kiln

// The functions of floats whose last bits differ between devices. They work lane by lane, and
// angles are in radians. docs/math.md gives each one's error.
#pragma once

#include <kiln/frontend/functions.hpp>

namespace kiln {

/// 1 / sqrt(x).
template <ExpressionOrTile T> auto rsqrt(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Rsqrt, std::forward<T>(x), at);
}

/// e to the power x.
template <ExpressionOrTile T> auto exp(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Exp, std::forward<T>(x), at);
}

/// 2 to the power x.
template <ExpressionOrTile T> auto exp2(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Exp2, std::forward<T>(x), at);
}

/// exp(x) - 1, accurate near 0.
template <ExpressionOrTile T> auto expm1(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Expm1, std::forward<T>(x), at);
}

/// The natural logarithm.
template <ExpressionOrTile T> auto log(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Log, std::forward<T>(x), at);
}

/// The logarithm to base 2.
template <ExpressionOrTile T> auto log2(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Log2, std::forward<T>(x), at);
}

/// log(1 + x), accurate near 0.
template <ExpressionOrTile T> auto log1p(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Log1p, std::forward<T>(x), at);
}

/// `a` to the power `b`.
template <class A, detail::PairWith<A> B>
auto pow(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::Pow, std::forward<A>(a), std::forward<B>(b), at);
}

/// sqrt(a * a + b * b), with no overflow on the way.
template <class A, detail::PairWith<A> B>
auto hypot(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::Hypot, std::forward<A>(a), std::forward<B>(b), at);
}

/// The error function.
template <ExpressionOrTile T> auto erf(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Erf, std::forward<T>(x), at);
}

/// 1 - erf(x), which keeps its digits where erf(x) rounds to 1.
template <ExpressionOrTile T> auto erfc(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Erfc, std::forward<T>(x), at);
}

/// The sine.
template <ExpressionOrTile T> auto sin(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Sin, std::forward<T>(x), at);
}

/// The cosine.
template <ExpressionOrTile T> auto cos(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Cos, std::forward<T>(x), at);
}

/// The tangent.
template <ExpressionOrTile T> auto tan(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Tan, std::forward<T>(x), at);
}

/// The inverse sine.
template <ExpressionOrTile T> auto asin(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Asin, std::forward<T>(x), at);
}

/// The inverse cosine.
template <ExpressionOrTile T> auto acos(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Acos, std::forward<T>(x), at);
}

/// The inverse tangent.
template <ExpressionOrTile T> auto atan(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Atan, std::forward<T>(x), at);
}

/// The angle of the point (x, y).
template <class A, detail::PairWith<A> B>
auto atan2(A&& y, B&& x, Location at = Location::current()) {
  return detail::binary(ir::Op::Atan2, std::forward<A>(y), std::forward<B>(x), at);
}

/// The hyperbolic sine.
template <ExpressionOrTile T> auto sinh(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Sinh, std::forward<T>(x), at);
}

/// The hyperbolic cosine.
template <ExpressionOrTile T> auto cosh(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Cosh, std::forward<T>(x), at);
}

/// The hyperbolic tangent.
template <ExpressionOrTile T> auto tanh(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Tanh, std::forward<T>(x), at);
}

/// The inverse hyperbolic sine.
template <ExpressionOrTile T> auto asinh(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Asinh, std::forward<T>(x), at);
}

/// The inverse hyperbolic cosine.
template <ExpressionOrTile T> auto acosh(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Acosh, std::forward<T>(x), at);
}

/// The inverse hyperbolic tangent.
template <ExpressionOrTile T> auto atanh(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Atanh, std::forward<T>(x), at);
}

} // namespace kiln

// Faster and rougher forms of float functions, each one or two instructions of a GPU. They compute
// in f32 and take its subnormals as zero. An f64 gets the full function.
#pragma once

#include <kiln/frontend/functions.hpp>

namespace kiln {
namespace detail {

KILN_API ir::Value expand_approx_exp(std::initializer_list<Term> terms);
KILN_API ir::Value expand_approx_log(std::initializer_list<Term> terms);
KILN_API ir::Value expand_approx_pow(std::initializer_list<Term> terms);
KILN_API ir::Value expand_approx_divide(std::initializer_list<Term> terms);
KILN_API ir::Value expand_approx_dot(const Term& a, const Term& b, const Term& total);

} // namespace detail

namespace approx {

/// 1 / x.
template <ExpressionOrTile T> auto recip(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::ApproxRecip, std::forward<T>(x), at);
}

/// The square root.
template <ExpressionOrTile T> auto sqrt(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::ApproxSqrt, std::forward<T>(x), at);
}

/// 1 / sqrt(x).
template <ExpressionOrTile T> auto rsqrt(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::ApproxRsqrt, std::forward<T>(x), at);
}

/// 2 to the power x.
template <ExpressionOrTile T> auto exp2(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::ApproxExp2, std::forward<T>(x), at);
}

/// The logarithm to base 2.
template <ExpressionOrTile T> auto log2(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::ApproxLog2, std::forward<T>(x), at);
}

/// The sine. Its error grows outside [-pi, pi].
template <ExpressionOrTile T> auto sin(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::ApproxSin, std::forward<T>(x), at);
}

/// The cosine. Its error grows outside [-pi, pi].
template <ExpressionOrTile T> auto cos(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::ApproxCos, std::forward<T>(x), at);
}

/// The hyperbolic tangent, to 11 bits.
template <ExpressionOrTile T> auto tanh(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::ApproxTanh, std::forward<T>(x), at);
}

/// e to the power x.
template <ExpressionOrTile T> auto exp(T&& x, Location at = Location::current()) {
  return detail::unary(detail::expand_approx_exp, std::forward<T>(x), at);
}

/// The natural logarithm.
template <ExpressionOrTile T> auto log(T&& x, Location at = Location::current()) {
  return detail::unary(detail::expand_approx_log, std::forward<T>(x), at);
}

/// A positive `a` to the power `b`.
template <class A, detail::PairWith<A> B>
auto pow(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(detail::expand_approx_pow, std::forward<A>(a), std::forward<B>(b), at);
}

/// `a * recip(b)`.
template <class A, detail::PairWith<A> B>
auto divide(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(detail::expand_approx_divide, std::forward<A>(a), std::forward<B>(b), at);
}

/// `kiln::dot` into an f32, with its lanes in any order. Where `Target::has_bf16_dot`, two lanes of
/// bf16 take one instruction.
inline Float dot(Operand<Kind::Float> a, Operand<Kind::Float> b, Operand<Kind::Float> total) {
  return Float(detail::expand_approx_dot(a, b, total));
}

} // namespace approx

} // namespace kiln

// Math, conversions and vectors in a kernel. Each function needs an expression among its
// arguments, so `erf(0.5)` is still the host's. All work lane by lane, unless they say otherwise.
#pragma once

#include <kiln/frontend/handles.hpp>

namespace kiln {
namespace detail {

/// The kind of two operands together. A literal follows the other one.
template <class A, class B> constexpr Kind common_kind() {
  if constexpr (Expression<A> && Expression<B>) {
    return kind_in<A> == Kind::Number ? Kind::Number : kind_in<B>;
  } else if constexpr (Expression<A>) {
    return kind_in<A>;
  } else {
    return kind_in<B>;
  }
}

template <class A, class B> using CommonOperand = Operand<common_kind<A, B>()>;
template <class A, class B> using CommonHandle = Handle<common_kind<A, B>()>;

/// Two operands of one kind, at least one of them an expression.
template <class A, class B>
concept Pair = (Expression<A> || Expression<B>) && std::convertible_to<A, CommonOperand<A, B>> &&
               std::convertible_to<B, CommonOperand<A, B>>;

template <class T> Term term(T&& source, Location at) {
  return Operand<Kind::Number>(std::forward<T>(source), at);
}

template <class T> HandleFor<T> unary(ir::Op op, T&& x, Location at) {
  return HandleFor<T>(apply(op, {term(std::forward<T>(x), at)}));
}

template <class A, class B> CommonHandle<A, B> binary(ir::Op op, A&& a, B&& b, Location at) {
  return CommonHandle<A, B>(
      apply(op, {term(std::forward<A>(a), at), term(std::forward<B>(b), at)}));
}

/// `cast`, `reinterpret` or `splat`. One that would change nothing appends nothing.
KILN_API ir::Value retype(ir::Op op, const ir::Value& x, ir::Type type, Location at);
KILN_API ir::Value expand_widen(const ir::Value& x, Location at);
KILN_API ir::Value expand_lane(const ir::Value& x, int lane, Location at);
KILN_API ir::Value expand_lane_sum(const ir::Value& x, Location at);

} // namespace detail

/// The square root.
template <Expression T> auto sqrt(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Sqrt, std::forward<T>(x), at);
}

/// 1 / sqrt(x).
template <Expression T> auto rsqrt(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Rsqrt, std::forward<T>(x), at);
}

/// e to the power x.
template <Expression T> auto exp(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Exp, std::forward<T>(x), at);
}

/// The natural logarithm.
template <Expression T> auto log(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Log, std::forward<T>(x), at);
}

/// The sine, of radians.
template <Expression T> auto sin(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Sin, std::forward<T>(x), at);
}

/// The cosine, of radians.
template <Expression T> auto cos(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Cos, std::forward<T>(x), at);
}

/// The hyperbolic tangent.
template <Expression T> auto tanh(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Tanh, std::forward<T>(x), at);
}

/// The error function.
template <Expression T> auto erf(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Erf, std::forward<T>(x), at);
}

/// Rounds a float down.
template <Expression T> auto floor(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Floor, std::forward<T>(x), at);
}

/// Rounds a float up.
template <Expression T> auto ceil(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Ceil, std::forward<T>(x), at);
}

/// The magnitude of a float or an integer.
template <Expression T> auto abs(T&& x, Location at = Location::current()) {
  return detail::unary(ir::Op::Abs, std::forward<T>(x), at);
}

/// Whether a float is a NaN.
template <Expression T> Bool is_nan(T&& x, Location at = Location::current()) {
  return Bool(detail::apply(ir::Op::IsNan, {detail::term(std::forward<T>(x), at)}));
}

/// A float to the power of another.
template <class A, class B>
  requires detail::Pair<A, B>
auto pow(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::Pow, std::forward<A>(a), std::forward<B>(b), at);
}

/// The lesser. A NaN loses to a number.
template <class A, class B>
  requires detail::Pair<A, B>
auto min(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::Min, std::forward<A>(a), std::forward<B>(b), at);
}

/// The greater. A NaN loses to a number.
template <class A, class B>
  requires detail::Pair<A, B>
auto max(A&& a, B&& b, Location at = Location::current()) {
  return detail::binary(ir::Op::Max, std::forward<A>(a), std::forward<B>(b), at);
}

/// For two const handles, `std::min` and `std::max` would match as well as those above.
template <Kind K>
Handle<K> min(const Handle<K>& a, const Handle<K>& b, Location at = Location::current()) {
  return detail::binary(ir::Op::Min, a, b, at);
}
template <Kind K>
Handle<K> max(const Handle<K>& a, const Handle<K>& b, Location at = Location::current()) {
  return detail::binary(ir::Op::Max, a, b, at);
}

/// `a` where the condition holds, else `b`. Both are computed; `Scope::guard` computes only one.
template <class A, class B>
  requires detail::Pair<A, B>
auto select(Operand<Kind::Bool> condition, A&& a, B&& b, Location at = Location::current()) {
  return detail::CommonHandle<A, B>(
      detail::apply(ir::Op::Select, {condition, detail::term(std::forward<A>(a), at),
                                     detail::term(std::forward<B>(b), at)}));
}

/// Converts a value. Float to integer truncates and saturates, and NaN gives 0. Integer to
/// integer wraps. Anything to float rounds once, to nearest even.
template <Expression T, Kind K>
Handle<K> cast(T&& x, DType<K> dtype, Location at = Location::current()) {
  return Handle<K>(
      detail::retype(ir::Op::Cast, std::forward<T>(x).expand_read(at), {.dtype = dtype}, at), at);
}

/// The same, to a dtype whose kind C++ does not know.
template <Expression T> Number cast(T&& x, StorageType dtype, Location at = Location::current()) {
  return cast(std::forward<T>(x), DType<Kind::Number>{dtype}, at);
}

/// The same bits as another dtype of the same size.
template <Expression T, Kind K>
Handle<K> reinterpret(T&& x, DType<K> dtype, Location at = Location::current()) {
  return Handle<K>(
      detail::retype(ir::Op::Reinterpret, std::forward<T>(x).expand_read(at), {.dtype = dtype}, at),
      at);
}

/// The same, as a dtype whose kind C++ does not know.
template <Expression T>
Number reinterpret(T&& x, StorageType dtype, Location at = Location::current()) {
  return reinterpret(std::forward<T>(x), DType<Kind::Number>{dtype}, at);
}

/// f16 and bf16 as f32. Any other dtype stays as it is.
template <Expression T> auto widen(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(detail::expand_widen(std::forward<T>(x).expand_read(at), at));
}

/// A vector with a scalar in each of its lanes.
template <Expression T> auto splat(T&& x, int lanes, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::retype(ir::Op::Splat, std::forward<T>(x).expand_read(at), {.lanes = lanes}, at));
}

/// One lane of a vector.
template <Expression T> auto lane(T&& x, int index, Location at = Location::current()) {
  return detail::HandleFor<T>(detail::expand_lane(std::forward<T>(x).expand_read(at), index, at));
}

/// The sum of a vector's lanes, added in pairs.
template <Expression T> auto lane_sum(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(detail::expand_lane_sum(std::forward<T>(x).expand_read(at), at));
}

} // namespace kiln

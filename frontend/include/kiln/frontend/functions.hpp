// What the in-kernel functions share: finding their operands' kind, and appending their operation.
// Each needs an expression among its arguments, so `erf(0.5)` is still the host's. Not public API.
#pragma once

#include <kiln/frontend/handles.hpp>

namespace kiln::detail {

/// The kind of operands together. A literal follows the others.
template <class... T> constexpr Kind common_kind() {
  std::optional<Kind> common;
  const auto add = [&]<class U>() {
    if constexpr (Expression<U>) {
      common = common == Kind::Number ? Kind::Number : kind_in<U>;
    }
  };
  (add.template operator()<T>(), ...);
  return common.value_or(Kind::Number);
}

template <class... T> using CommonHandle = Handle<common_kind<T...>()>;

/// Operands of one kind, at least one of them an expression.
template <class... T>
concept OneKind =
    (Expression<T> || ...) && (std::convertible_to<T, Operand<common_kind<T...>()>> && ...);

template <class B, class A>
concept PairWith = OneKind<A, B>;

/// Appends several instructions that together act as one elementwise operation.
using Composite = ir::Value (*)(std::initializer_list<Term> terms);

inline ir::Value apply(Composite composite, std::initializer_list<Term> terms) {
  return composite(terms);
}

template <class T> Term term(T&& source, Location at) {
  return Operand<Kind::Number>(std::forward<T>(source), at);
}

/// `op` is an `ir::Op` or a Composite.
template <class T> HandleFor<T> unary(auto op, T&& x, Location at) {
  return HandleFor<T>(apply(op, {term(std::forward<T>(x), at)}));
}

template <class A, class B> CommonHandle<A, B> binary(auto op, A&& a, B&& b, Location at) {
  return CommonHandle<A, B>(
      apply(op, {term(std::forward<A>(a), at), term(std::forward<B>(b), at)}));
}

template <class A, class B, class C>
CommonHandle<A, B, C> ternary(auto op, A&& a, B&& b, C&& c, Location at) {
  return CommonHandle<A, B, C>(
      apply(op, {term(std::forward<A>(a), at), term(std::forward<B>(b), at),
                 term(std::forward<C>(c), at)}));
}

/// `cast`, `reinterpret` or `splat`. One that would change nothing appends nothing.
KILN_API ir::Value retype(ir::Op op, const ir::Value& x, ir::Type type, Location at);

} // namespace kiln::detail

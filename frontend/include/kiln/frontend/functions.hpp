// What the in-kernel functions share: finding their operands' kind, and appending their operation.
// Each needs an expression among its arguments, so `erf(0.5)` is still the host's. Not public API.
#pragma once

#include <kiln/frontend/handles.hpp>

namespace kiln {

/// A tile, or a variable that holds one. <kiln/tiles.hpp> has them.
template <class T>
concept Tiled = std::remove_cvref_t<T>::is_tiled;

/// What an elementwise function takes: an expression or a tile.
template <class T>
concept ExpressionOrTile = Expression<T> || Tiled<T>;

} // namespace kiln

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

/// Operands of one kind, at least one of them an expression. A tile's kind is checked during
/// expansion.
template <class... T>
concept OneKind = (ExpressionOrTile<T> || ...) &&
                  ((Tiled<T> || std::convertible_to<T, Operand<common_kind<T...>()>>) && ...);

template <class B, class A>
concept PairWith = OneKind<A, B>;

/// A composite appends several instructions that together act as one elementwise operation.
template <std::invocable<std::initializer_list<Term>> Composite>
ir::Value apply(const Composite& composite, std::initializer_list<Term> terms) {
  return composite(terms);
}

template <class T> Term term(T&& source, Location at) {
  if constexpr (std::derived_from<std::remove_cvref_t<T>, Term>) {
    return source;
  } else {
    return Operand<Kind::Number>(std::forward<T>(source), at);
  }
}

/// Applies an `ir::Op` or a composite. It gives a tile if any operand is one, and else a
/// `Handle<K>`.
template <Kind K, class... T> auto elementwise(auto op, Location at, T&&... operands) {
  if constexpr ((Tiled<T> || ...)) {
    return apply_to_tiles(op, at, std::forward<T>(operands)...);
  } else {
    return Handle<K>(apply(op, {term(std::forward<T>(operands), at)...}), at);
  }
}

template <class T> auto unary(auto op, T&& x, Location at) {
  return elementwise<common_kind<T>()>(op, at, std::forward<T>(x));
}

template <class A, class B> auto binary(auto op, A&& a, B&& b, Location at) {
  return elementwise<common_kind<A, B>()>(op, at, std::forward<A>(a), std::forward<B>(b));
}

template <class A, class B, class C> auto ternary(auto op, A&& a, B&& b, C&& c, Location at) {
  return elementwise<common_kind<A, B, C>()>(op, at, std::forward<A>(a), std::forward<B>(b),
                                             std::forward<C>(c));
}

/// `cast`, `reinterpret` or `splat`. One that would change nothing appends nothing.
KILN_API ir::Value retype(ir::Op op, const ir::Value& x, ir::Type type, Location at);

/// A `cast` or a `reinterpret`, as a composite.
inline auto retyping(ir::Op op, StorageType dtype) {
  return [=](std::initializer_list<Term> terms) {
    return retype(op, *terms.begin()->value(), {.dtype = dtype}, terms.begin()->location());
  };
}

} // namespace kiln::detail

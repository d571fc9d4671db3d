// Exchanges among the units of a plane. Every unit of the plane must reach each of them.
// In a shuffle, `unit`, `mask` and `distance` count modulo the plane size, and a unit whose source
// is outside the plane keeps its own value.
#pragma once

#include <kiln/frontend/handles.hpp>

namespace kiln {
namespace detail {

KILN_API ir::Value expand_shuffle(ir::Op op, const ir::Value& x, const Term& amount);
KILN_API ir::Value expand_plane_sum(const ir::Value& x, Location at);

template <class T> HandleFor<T> shuffle(ir::Op op, T&& x, const Term& amount) {
  return HandleFor<T>(
      expand_shuffle(op, std::forward<T>(x).expand_read(amount.location()), amount));
}

} // namespace detail

/// The `x` of that unit of the plane.
template <Expression T> auto plane_shuffle(T&& x, Operand<Kind::Int> unit) {
  return detail::shuffle(ir::Op::Shuffle, std::forward<T>(x), unit);
}

/// The `x` of the unit whose position is this one's xor `mask`.
template <Expression T> auto plane_shuffle_xor(T&& x, Operand<Kind::Int> mask) {
  return detail::shuffle(ir::Op::ShuffleXor, std::forward<T>(x), mask);
}

/// The `x` of the unit `distance` before this one.
template <Expression T> auto plane_shuffle_up(T&& x, Operand<Kind::Int> distance) {
  return detail::shuffle(ir::Op::ShuffleUp, std::forward<T>(x), distance);
}

/// The `x` of the unit `distance` after this one.
template <Expression T> auto plane_shuffle_down(T&& x, Operand<Kind::Int> distance) {
  return detail::shuffle(ir::Op::ShuffleDown, std::forward<T>(x), distance);
}

/// The sum of `x` over the plane, with the same bits in every unit. A cube's last plane may be
/// short.
template <Expression T> auto plane_sum(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(detail::expand_plane_sum(std::forward<T>(x).expand_read(at), at));
}

} // namespace kiln

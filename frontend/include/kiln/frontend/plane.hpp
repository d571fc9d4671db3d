// Exchanges among the units of a plane. Every unit of the plane must reach each of them. A cube's
// last plane may be short. In a shuffle, `unit`, `mask` and `distance` count modulo the plane size,
// though a literal must be below it. A unit whose source is then outside the plane keeps its own
// value.
#pragma once

#include <kiln/frontend/structs.hpp>

namespace kiln {
namespace detail {

KILN_API Fields expand_shuffle(ir::Op op, const Fields& x, const Term& amount);
KILN_API ir::Value expand_plane_fold(ir::Op op, const ir::Value& x, Location at);
KILN_API ir::Value expand_plane_inclusive_sum(const ir::Value& x, Location at);
KILN_API ir::Value expand_plane_exclusive_sum(const ir::Value& x, Location at);
KILN_API Fields expand_plane_reduce(const Fields& x, const Combine& combine, Location at);
KILN_API Fields expand_plane_inclusive_scan(const Fields& x, const Combine& combine, Location at);
KILN_API Fields expand_plane_exclusive_scan(const Fields& x, const Fields& identity,
                                            const Combine& combine, Location at);

template <class T> Held<T> shuffle(ir::Op op, T&& x, const Term& amount) {
  return unflatten<T>(expand_shuffle(op, flatten(std::forward<T>(x), amount.location()), amount));
}

} // namespace detail

/// A u32 whose bit k says whether the condition holds in unit k.
[[nodiscard]] KILN_API Int plane_ballot(const Bool& condition, Location at = Location::current());

/// Whether the condition holds in every unit.
[[nodiscard]] KILN_API Bool plane_all(const Bool& condition, Location at = Location::current());

/// Whether it holds in some unit.
[[nodiscard]] KILN_API Bool plane_any(const Bool& condition, Location at = Location::current());

/// The `x` of that unit of the plane.
template <Exchangeable T> auto plane_shuffle(T&& x, Operand<Kind::Int> unit) {
  return detail::shuffle(ir::Op::Shuffle, std::forward<T>(x), unit);
}

/// The `x` of one unit, in all of them.
template <Exchangeable T>
auto plane_broadcast(T&& x, int unit = 0, Location at = Location::current()) {
  return detail::shuffle(ir::Op::Shuffle, std::forward<T>(x), {unit, at});
}

/// The `x` of the unit whose position is this one's xor `mask`.
template <Exchangeable T> auto plane_shuffle_xor(T&& x, Operand<Kind::Int> mask) {
  return detail::shuffle(ir::Op::ShuffleXor, std::forward<T>(x), mask);
}

/// The `x` of the unit `distance` before this one.
template <Exchangeable T> auto plane_shuffle_up(T&& x, Operand<Kind::Int> distance) {
  return detail::shuffle(ir::Op::ShuffleUp, std::forward<T>(x), distance);
}

/// The `x` of the unit `distance` after this one.
template <Exchangeable T> auto plane_shuffle_down(T&& x, Operand<Kind::Int> distance) {
  return detail::shuffle(ir::Op::ShuffleDown, std::forward<T>(x), distance);
}

/// The sum of `x` over the plane. Like every reduction, it gives the same bits in every unit.
template <Expression T> auto plane_sum(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_plane_fold(ir::Op::Add, std::forward<T>(x).expand_read(at), at));
}

/// The product.
template <Expression T> auto plane_product(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_plane_fold(ir::Op::Multiply, std::forward<T>(x).expand_read(at), at));
}

/// The least.
template <Expression T> auto plane_min(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_plane_fold(ir::Op::Min, std::forward<T>(x).expand_read(at), at));
}

/// The greatest.
template <Expression T> auto plane_max(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_plane_fold(ir::Op::Max, std::forward<T>(x).expand_read(at), at));
}

/// The sum over this unit and those before it.
template <Expression T> auto plane_inclusive_sum(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_plane_inclusive_sum(std::forward<T>(x).expand_read(at), at));
}

/// The sum over the units before this one.
template <Expression T> auto plane_exclusive_sum(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_plane_exclusive_sum(std::forward<T>(x).expand_read(at), at));
}

/// All the units' values, joined by `combine(earlier, later)`. It must be associative, but need not
/// be commutative.
template <Exchangeable T, class Combine>
auto plane_reduce(T&& x, const Combine& combine, Location at = Location::current()) {
  return detail::unflatten<T>(detail::expand_plane_reduce(
      detail::flatten(std::forward<T>(x), at), detail::erase_combine<T>(combine, at), at));
}

/// The values of this unit and those before it in the plane, joined by `combine`.
template <Exchangeable T, class Combine>
auto plane_inclusive_scan(T&& x, const Combine& combine, Location at = Location::current()) {
  return detail::unflatten<T>(detail::expand_plane_inclusive_scan(
      detail::flatten(std::forward<T>(x), at), detail::erase_combine<T>(combine, at), at));
}

/// The values of the units before this one in the plane, joined by `combine`. The first unit gets
/// `identity`.
template <Exchangeable T, class Combine>
auto plane_exclusive_scan(T&& x, const detail::Held<T>& identity, const Combine& combine,
                          Location at = Location::current()) {
  return detail::unflatten<T>(detail::expand_plane_exclusive_scan(
      detail::flatten(std::forward<T>(x), at), detail::flatten(identity, at),
      detail::erase_combine<T>(combine, at), at));
}

} // namespace kiln

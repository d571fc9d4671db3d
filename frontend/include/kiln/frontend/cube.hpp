// Reductions and scans over a whole cube, in the order of `unit_pos`. Every unit of the cube must
// reach each of them. They bring their own shared memory and barriers, and may stand in a loop.
#pragma once

#include <kiln/frontend/structs.hpp>

namespace kiln {
namespace detail {

KILN_API ir::Value expand_cube_fold(ir::Op op, const ir::Value& x, Location at);
KILN_API ir::Value expand_cube_inclusive_sum(const ir::Value& x, Location at);
KILN_API ir::Value expand_cube_exclusive_sum(const ir::Value& x, Location at);
KILN_API Fields expand_cube_reduce(const Fields& x, const Combine& combine, Location at);
KILN_API Fields expand_cube_inclusive_scan(const Fields& x, const Combine& combine, Location at);
KILN_API Fields expand_cube_exclusive_scan(const Fields& x, const Fields& identity,
                                           const Combine& combine, Location at);

} // namespace detail

/// The sum of `x` over the cube, with the same bits in every unit.
template <Expression T> auto cube_sum(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_cube_fold(ir::Op::Add, std::forward<T>(x).expand_read(at), at));
}

/// The product.
template <Expression T> auto cube_product(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_cube_fold(ir::Op::Multiply, std::forward<T>(x).expand_read(at), at));
}

/// The least.
template <Expression T> auto cube_min(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_cube_fold(ir::Op::Min, std::forward<T>(x).expand_read(at), at));
}

/// The greatest.
template <Expression T> auto cube_max(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_cube_fold(ir::Op::Max, std::forward<T>(x).expand_read(at), at));
}

/// The sum over this unit and those before it.
template <Expression T> auto cube_inclusive_sum(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_cube_inclusive_sum(std::forward<T>(x).expand_read(at), at));
}

/// The sum over the units before this one.
template <Expression T> auto cube_exclusive_sum(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_cube_exclusive_sum(std::forward<T>(x).expand_read(at), at));
}

/// All the units' values, joined by `combine(earlier, later)`, with the same bits in every unit.
/// It must be associative, but need not be commutative.
template <Exchangeable T, class Combine>
auto cube_reduce(T&& x, const Combine& combine, Location at = Location::current()) {
  return detail::unflatten<T>(detail::expand_cube_reduce(
      detail::flatten(std::forward<T>(x), at), detail::erase_combine<T>(combine, at), at));
}

/// The values of this unit and those before it in the cube, joined by `combine`.
template <Exchangeable T, class Combine>
auto cube_inclusive_scan(T&& x, const Combine& combine, Location at = Location::current()) {
  return detail::unflatten<T>(detail::expand_cube_inclusive_scan(
      detail::flatten(std::forward<T>(x), at), detail::erase_combine<T>(combine, at), at));
}

/// The values of the units before this one in the cube, joined by `combine`. The first unit gets
/// `identity`.
template <Exchangeable T, class Combine>
auto cube_exclusive_scan(T&& x, const detail::Held<T>& identity, const Combine& combine,
                         Location at = Location::current()) {
  return detail::unflatten<T>(detail::expand_cube_exclusive_scan(
      detail::flatten(std::forward<T>(x), at), detail::flatten(identity, at),
      detail::erase_combine<T>(combine, at), at));
}

} // namespace kiln

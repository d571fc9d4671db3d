// Reductions and scans over a whole cube, in the order of `unit_pos`. Every unit of the cube must
// reach each of them. They bring their own shared memory and barriers, and may stand in a loop.
#pragma once

#include <kiln/frontend/structs.hpp>

namespace kiln {
namespace detail {

KILN_API Fields expand_cube_reduce(const Fields& x, const Combine& combine, Location at);
KILN_API Fields expand_cube_inclusive_scan(const Fields& x, const Combine& combine, Location at);
KILN_API Fields expand_cube_exclusive_scan(const Fields& x, const Fields& identity,
                                           const Combine& combine, Location at);

} // namespace detail

/// All the units' values, joined by `combine(earlier, later)`, with the same bits in every unit.
/// It must be associative, but need not be commutative.
template <Exchangeable T, class Combine>
auto cube_reduce(T&& x, const Combine& combine, Location at = Location::current()) {
  return detail::unflatten<T>(detail::expand_cube_reduce(
      detail::flatten(std::forward<T>(x), at), detail::erase_combine<T>(combine, at), at));
}

/// The same over this unit and those before it.
template <Exchangeable T, class Combine>
auto cube_inclusive_scan(T&& x, const Combine& combine, Location at = Location::current()) {
  return detail::unflatten<T>(detail::expand_cube_inclusive_scan(
      detail::flatten(std::forward<T>(x), at), detail::erase_combine<T>(combine, at), at));
}

/// The same over the units before this one. The first unit gets `identity`.
template <Exchangeable T, class Combine>
auto cube_exclusive_scan(T&& x, const detail::Held<T>& identity, const Combine& combine,
                         Location at = Location::current()) {
  return detail::unflatten<T>(detail::expand_cube_exclusive_scan(
      detail::flatten(std::forward<T>(x), at), detail::flatten(identity, at),
      detail::erase_combine<T>(combine, at), at));
}

} // namespace kiln

// Copies from a tensor to shared memory that pass through no register, and that a unit waits for
// later. They need `Feature::AsyncCopies`.
#pragma once

#include <kiln/frontend/scope.hpp>

namespace kiln {
namespace detail {

KILN_API void expand_copy_async(const Element& to, const Element& from, const Term& reads,
                                CacheHint hint);

} // namespace detail

/// Starts `to = from[index]`, for a vector of 4, 8 or 16 bytes. Where `reads` is false, `to` gets
/// zeros, and the index may be anything. A vector of 16 bytes goes past L1, unless the hint is
/// `Keep`.
template <class H>
void copy_async(const detail::AnyPlace& to, const detail::Buffer<H>& from, Operand<Kind::Int> index,
                Operand<Kind::Bool> reads = true, CacheHint hint = CacheHint::Default) {
  detail::expand_copy_async(to, detail::Element(from.value(), index), reads, hint);
}

/// Makes a group of the copies that the unit has started since its last. It may be empty.
KILN_API void commit_copies(const Scope& s, Location at = Location::current());

/// Waits until all but the unit's newest `pending` groups are done. Other units see them after a
/// barrier.
KILN_API void wait_for_copies(const Scope& s, int pending = 0, Location at = Location::current());

} // namespace kiln

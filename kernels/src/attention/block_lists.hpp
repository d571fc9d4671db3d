// The blocks of queries that the `blocks` routine shares out, and the blocks of keys that each
// sees.
#pragma once

#include "kernels/src/attention/plan.hpp"
#include "kernels/src/attention/scores.hpp"

namespace kiln::detail::attention {

/// A *slot* is the place of one block among the queries of a head. Each packed sequence starts a
/// new one, so some are empty.
std::int64_t slot_count(const Problem& problem, int rows);

/// The block in a slot. It is empty if `first` is past its packed sequence's queries.
QueryRows rows_in_slot(Scope& s, const Sequences& sequences, const Int& batch, const Int& head,
                       const Int& slot, int rows);

/// For a mask of the user's, each block of queries has a *list*: a count, and then an entry for
/// each block of keys that it sees some of. Those are numbered back from the sequence's end. An
/// entry is twice that number, plus 1 if the block needs masking. No list is empty.
///
/// This makes the i32 lists [batch, heads, slots, entries] of as many slots from `first_slot` as
/// fit a bounded memory, and at least one.
Tensor list_blocks(const Stream& stream, const Problem& problem, const Tiling& tiling,
                   std::int64_t first_slot);

} // namespace kiln::detail::attention

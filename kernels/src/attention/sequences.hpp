// Where each sequence lies in the tensors of attention.
#pragma once

#include "kernels/src/attention/problem.hpp"
#include "kernels/src/common/library_kernel.hpp"

#include <kiln/frontend/barriers.hpp>
#include <kiln/tiles.hpp>

namespace kiln::detail::attention {

/// Lets this kernel be launched while the last one runs, and the next while this one does.
inline void start_early(Scope& s) {
  await_previous_launch(s);
  allow_next_launch(s);
}

/// One sequence's place in the tensors. Its queries and keys are counted from its own first.
struct Sequence {
  Int number;
  Int batch;
  Int query_start;
  Int queries;
  Int key_start;
  Int keys;

  [[nodiscard]] Int position_of(const Int& query) const { return query + keys - queries; }
  /// Where a box of keys or values starts. `first` may be negative.
  [[nodiscard]] Coords key_corner(const Int& head, const Int& first) const {
    return {batch, head, key_start + first, 0};
  }
  /// That box, with zeros for the keys of the sequence before. `x` is the feed's tensor.
  [[nodiscard]] Corner gathered_keys(const Feed& feed, const In<Float>& x, const Int& head,
                                     const Int& first) const;
};

/// The queries whose results a cube holds. The tiles have an element for each of its rows.
struct QueryRows {
  Sequence sequence;
  Tile heads;
  Tile queries;
  /// The least and the greatest of those.
  Int first;
  Int last;

  /// The same queries of another head.
  [[nodiscard]] QueryRows in_head(Scope& s, const Int& head) const {
    return {sequence, full(s, queries.shape(), 0, index_type) + head, queries, first, last};
  }
  [[nodiscard]] Coords corner(const Int& head, int column = 0) const {
    return {sequence.batch, head, sequence.query_start + first, column};
  }
};

/// A kernel's parameter. A length or an end that is out of range is clamped, and `check` reports
/// it.
struct Sequences {
  Int most_queries;
  Int most_keys;
  std::optional<In<Int>> query_lengths;
  std::optional<In<Int>> key_lengths;
  std::optional<In<Int>> query_ends;
  std::optional<In<Int>> key_ends;

  [[nodiscard]] bool are_packed() const { return query_ends.has_value(); }
  /// What follows the last packed sequence counts as one more, which has no keys.
  [[nodiscard]] Sequence at(Scope& s, const Int& number) const;
  /// The first cube faults if any is out of range.
  void check(Scope& s) const;

  /// The rows that pad a sequence have results, but those after a packed one are the next one's.
  [[nodiscard]] Bool has_results(Scope& s, const QueryRows& rows) const;
  /// Stores those results, which the kernel never reads.
  void store_rows(const Out<Float>& to, const QueryRows& rows, const Int& head,
                  const Tile& tile) const;
};

/// In the tensor's vectors.
Int stride_of(const In<Float>& x, int axis);
/// The subscript at which a row of a tensor of four axes starts.
Int row_start(const In<Float>& x, const Int& batch, const Int& head, const Int& token);

/// A box of the feed whose rows start where `locate` says. `x` is the feed's tensor.
Corner gathered_rows(const Feed& feed, const In<Float>& x,
                     std::function<GuardedOffset(const Int&)> locate);

Parameter<Sequences>::Argument sequences_of(const Problem& problem);

} // namespace kiln::detail::attention

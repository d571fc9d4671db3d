// Finds a sequence from the lengths or the ends, and keeps its boxes apart from its neighbours.
#include "kernels/src/attention/sequences.hpp"

namespace kiln::detail::attention {
namespace {

Int element_at(const In<Int>& counts, const Int& position) {
  return cast(Int(View(counts)[{position}]), i64);
}

Int clamped(const Int& count, const Int& least, const Int& most) {
  return cast(clamp(count, cast(least, i64), cast(most, i64)), index_type);
}

/// The end of the sequence before `number`.
Int start_of(Scope& s, const In<Int>& ends, const Int& number) {
  return s.guard(number > 0, s.constant(0, i64), [&] { return element_at(ends, number - 1); });
}

} // namespace

Corner Sequence::gathered_keys(const Feed& feed, const In<Float>& x, const Int& head,
                               const Int& first) const {
  const Int start = row_start(x, batch, head, key_start + first);
  const Int step = stride_of(x, 2);
  return gathered_rows(feed, x, [=](const Int& row) -> GuardedOffset {
    return {start + (row * step), first + row >= 0};
  });
}

Sequence Sequences::at(Scope& s, const Int& number) const {
  const Int zero = s.constant(0, index_type);
  if (!query_ends || !key_ends) {
    const auto length = [&](const std::optional<In<Int>>& lengths, const Int& most) {
      return lengths ? clamped(element_at(*lengths, number), zero, most) : most;
    };
    const Int queries = length(query_lengths, most_queries);
    return {number, number, zero, queries, zero, length(key_lengths, most_keys)};
  }
  const auto span = [&](const In<Int>& ends, const Int& most, const Int& last_end) {
    const Int start = clamped(start_of(s, ends, number), zero, most);
    const Int end = s.guard(number < ends.shape(0), cast(last_end, i64),
                            [&] { return element_at(ends, number); });
    return std::pair(start, Int(clamped(end, start, most) - start));
  };
  const auto [query_start, queries] = span(*query_ends, most_queries, most_queries);
  const auto [key_start, keys] = span(*key_ends, most_keys, zero);
  return {number, zero, query_start, queries, key_start, keys};
}

void Sequences::check(Scope& s) const {
  const auto check_each = [&](const std::optional<In<Int>>& counts, const Int& most) {
    if (!counts) {
      return;
    }
    const Int stop = select(s.cube_pos() == 0, counts->shape(0), 0);
    for (const Int i : s.range(s.unit_pos(), stop, s.cube_dim().count())) {
      const Int least = are_packed() ? start_of(s, *counts, i) : s.constant(0, i64);
      const Int count = element_at(*counts, i);
      s.assert_((least <= count) & (count <= cast(most, i64)),
                are_packed() ? "the ends of the sequences never fall, and lie within the tensor"
                             : "the length of a sequence is from 0 to what its tensor holds");
    }
  };
  check_each(are_packed() ? query_ends : query_lengths, most_queries);
  check_each(are_packed() ? key_ends : key_lengths, most_keys);
}

Bool Sequences::has_results(Scope& s, const QueryRows& rows) const {
  return are_packed() ? rows.first < rows.sequence.queries : s.constant(true, boolean);
}

void Sequences::store_rows(const Out<Float>& to, const QueryRows& rows, const Int& head,
                           const Tile& tile) const {
  const Int end = rows.sequence.query_start + rows.sequence.queries;
  are_packed() ? store(to, Box{rows.corner(head), tile.shape(), {end}}, tile)
               : store_final(to, rows.corner(head), tile);
}

Int stride_of(const In<Float>& x, int axis) { return x.stride(axis) / x.vector_size(); }

Int row_start(const In<Float>& x, const Int& batch, const Int& head, const Int& token) {
  return (batch * stride_of(x, 0)) + (head * stride_of(x, 1)) + (token * stride_of(x, 2));
}

Corner gathered_rows(const Feed& feed, const In<Float>& x,
                     std::function<GuardedOffset(const Int&)> locate) {
  Corner corner = feed.at({});
  corner.locate = [x, locate = std::move(locate)](const Int& row,
                                                  const Int& column) -> GuardedOffset {
    const auto [start, exists] = locate(row);
    return {start +
                (x.vector_size() == 1 ? column * x.stride(3) : quotient(column, x.vector_size())),
            exists & (column < x.shape(3))};
  };
  return corner;
}

Parameter<Sequences>::Argument sequences_of(const Problem& problem) {
  const ops::AttentionOptions& options = problem.options;
  return {as_index(problem.queries()), as_index(problem.keys()), options.query_lengths,
          options.key_lengths,         options.query_ends,       options.key_ends};
}

} // namespace kiln::detail::attention

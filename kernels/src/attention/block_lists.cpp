// One kernel tries a mask on each block of scores, and another closes the gaps in each list.
#include "kernels/src/attention/block_lists.hpp"

namespace kiln::detail::attention {
namespace {

/// The lists grow with the square of the length, so a long problem makes them in several rounds.
constexpr std::int64_t most_list_entries = std::int64_t{1} << 21;
/// How many of a list's blocks are counted at once.
constexpr int entries_per_step = 256;

enum Sight : std::uint8_t { hidden, whole, partial };

/// `sights` is [batch, heads, slots, blocks of keys], with a cube for each element.
void sight_kernel(Scope& s, const Sequences& sequences, const Visibility& visibility,
                  const Int& first_slot, Out<Int> sights, const Tiling& tiling) {
  start_early(s);
  const View view(sights);
  const std::vector<Int> at = view.coords_of(s.cube_pos());
  const QueryRows rows = rows_in_slot(s, sequences, at[0], at[1], first_slot + at[2], tiling.rows);
  const Int first_key = rows.sequence.keys - ((at[3] + 1) * tiling.keys);
  const KeyRange range = visibility.range_of(rows);
  Var sight = s.constant(+hidden, i32);
  s.if_((first_key < range.high) & (first_key + tiling.keys > range.low), [&] {
    const Accumulator like(s, f32, {tiling.rows, tiling.keys});
    const Tile seen = visibility.sees(s, rows, first_key, like);
    const Tile bits = select(seen, s.constant(1, i32), 2);
    const auto either = [](const Int& a, const Int& b) { return a | b; };
    const Tile by_row = select(rows.queries < rows.sequence.queries, bits.reduce(1, either), 0);
    const Int all = by_row.reduce(0, either).item().as<Int>();
    sight = select((all & 1) == 0, +hidden, select(all == 1, s.constant(+whole, i32), +partial));
  });
  s.if_(s.unit_pos() == 0, [&] { view[at] = sight; });
}

/// A cube for each row.
void list_kernel(Scope& s, In<Int> sights, Out<Int> lists) {
  start_early(s);
  const Int row = s.cube_pos();
  const auto write = [&](const Int& place, const Int& value) { View(lists)[{row, place}] = value; };
  Var count = s.constant(0, i32);
  for (const Int first : s.range(0, sights.shape(1), entries_per_step)) {
    const Tile own = load(sights, {{row, first}, {entries_per_step}}, +hidden);
    const Tile is_listed = cast(own != +hidden, i32);
    const Tile blocks = cast(column_indices(s, entries_per_step) + first, i32);
    for_each({own, is_listed.cumsum(-1) + count.get(), blocks},
             [&](const Int& sight, const Int& place, const Int& block) {
               s.if_(sight != +hidden,
                     [&] { write(place, (2 * block) + cast(sight == +partial, i32)); });
             });
    count += is_listed.sum(-1).item().as<Int>();
  }
  s.if_(s.unit_pos() == 0, [&] {
    write(s.constant(0, i32), max(count, 1));
    s.if_(count == 0, [&] { write(s.constant(1, i32), s.constant(1, i32)); });
  });
}

/// Whether the function may read that operand. If not, it traces alike whichever of two further
/// operands stands there.
bool uses_operand(const TracedFunction& function, std::size_t position) {
  std::vector<StorageType> dtypes = function.operand_dtypes();
  const std::size_t count = dtypes.size();
  dtypes.resize(count + 2, function.operand_dtypes()[position]);
  const auto traced_with = [&](std::size_t chosen) {
    const Elementwise::Function call = [&](Scope& s, const std::vector<Number>& given) {
      std::vector<Number> operands;
      operands.reserve(count);
      for (std::size_t i = 0; i < count; ++i) {
        operands.push_back(given[i == position ? count + chosen : i]);
      }
      return inline_call(s, function, operands);
    };
    return trace(call, dtypes).fingerprint();
  };
  return traced_with(0) != traced_with(1);
}

/// Whether the mask may differ along the batch, which is axis 0, or along the heads.
bool varies_along(const Problem& problem, int axis) {
  const ops::AttentionOptions& options = problem.options;
  bool varies = (options.mask && options.mask->stride(axis) != 0) ||
                (axis == 0 && (options.query_lengths || options.key_lengths));
  if (options.visible) {
    const TracedFunction& function = *options.visible->kept();
    varies = varies || uses_operand(function, axis);
    for (std::size_t i = 0; i < options.extras.size(); ++i) {
      varies = varies || (options.extras[i].stride(axis) != 0 && uses_operand(function, 4 + i));
    }
  }
  return varies;
}

} // namespace

std::int64_t slot_count(const Problem& problem, int rows) {
  const std::optional<Tensor>& ends = problem.options.query_ends;
  return ends ? (problem.queries() / rows) + ends->size() + 1 : ceil_div(problem.queries(), rows);
}

QueryRows rows_in_slot(Scope& s, const Sequences& sequences, const Int& batch, const Int& head,
                       const Int& slot, int rows) {
  const auto rows_from = [&](const Sequence& sequence, const Int& first) -> QueryRows {
    return {sequence, full(s, {rows, 1}, 0, index_type) + head, row_indices(s, rows) + first, first,
            first + (rows - 1)};
  };
  if (!sequences.query_ends) {
    return rows_from(sequences.at(s, batch), slot * rows);
  }
  const auto first_slot = [&](const Sequence& sequence) {
    return (sequence.query_start / rows) + sequence.number;
  };
  Var low = s.constant(0, index_type);
  Var high = sequences.query_ends->shape(0);
  s.while_([&] { return low < high; },
           [&] {
             const Int middle = (low + high + 1) / 2;
             const Bool is_before = first_slot(sequences.at(s, middle)) <= slot;
             high = select(is_before, high, middle - 1);
             low = select(is_before, middle, low);
           });
  const Sequence sequence = sequences.at(s, low);
  return rows_from(sequence, (slot - first_slot(sequence)) * rows);
}

Tensor list_blocks(const Stream& stream, const Problem& problem, const Tiling& tiling,
                   std::int64_t first_slot) {
  static const Kernel find_sights{
      "attention_sights", sight_kernel,
      library_options({"sequences", "visibility", "first_slot", "sights", "tiling"})};
  static const Kernel make_lists{"attention_lists", list_kernel,
                                 library_options({"sights", "lists"})};
  const std::int64_t batch = varies_along(problem, 0) ? problem.batch() : 1;
  const std::int64_t heads = varies_along(problem, 1) ? problem.heads() : 1;
  const std::int64_t blocks = ceil_div(problem.keys(), tiling.keys);
  const std::int64_t slots =
      std::clamp<std::int64_t>(most_list_entries / (batch * heads * (blocks + 1)), 1,
                               slot_count(problem, tiling.rows) - first_slot);
  const Tensor lists = stream.empty(i32, {batch, heads, slots, blocks + 1});
  const Tensor sights = stream.empty(i32, {batch, heads, slots, blocks});
  const std::int64_t count = batch * heads * slots;
  find_sights.launch(stream, Grid(sights.size()), sequences_of(problem),
                     visibility_of(problem, stream.device().target()), as_index(first_slot), sights,
                     tiling);
  make_lists.launch(stream, Grid(count), sights.reshape({count, blocks}),
                    lists.reshape({count, blocks + 1}));
  return lists.broadcast_to({problem.batch(), problem.heads(), slots, blocks + 1});
}

} // namespace kiln::detail::attention

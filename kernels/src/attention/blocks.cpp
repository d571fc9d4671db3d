// The `blocks` routine. It goes through the keys backwards from the last that a block of queries
// sees. So it never reads past a sequence's end, and a causal block's diagonal lies in its first
// step.
#include "kernels/src/attention/block_lists.hpp"

namespace kiln::detail::attention {
namespace {

/// The slots of one launch, and the order in which its cubes take them.
struct Schedule {
  Int first_slot;
  Int slots;
  Int rounds;
  /// With 0, the slots are taken in pairs.
  Int heads_together;
  Divisor group;
  std::optional<In<Int>> lists;
};

/// The blocks of keys that a block of queries goes through. There is at least one.
class KeySteps {
public:
  KeySteps(const Visibility& visibility, const QueryRows& rows, int keys,
           std::function<Int(const Int&)> list)
      : visibility_(visibility), rows_(rows), keys_(keys), range_(visibility.range_of(rows)),
        list_(std::move(list)) {}

  [[nodiscard]] Int count() const {
    return list_ ? list_(range_.low * 0) : max((range_.high - range_.low + (keys_ - 1)) / keys_, 1);
  }
  /// Only the last step's may be negative.
  [[nodiscard]] Int first_key(const Int& step) const {
    return list_ ? rows_.sequence.keys - (((list_(step + 1) >> 1) + 1) * keys_)
                 : range_.high - ((step + 1) * keys_);
  }
  [[nodiscard]] Bool is_cut(const Int& step) const {
    return list_ ? (list_(step + 1) & 1) != 0 : visibility_.cuts(rows_, first_key(step), keys_);
  }

private:
  const Visibility& visibility_;
  const QueryRows& rows_;
  int keys_;
  KeyRange range_;
  std::function<Int(const Int&)> list_;
};

/// Takes blocks of queries through their keys.
class BlockWalker {
public:
  BlockWalker(Scope& s, const In<Float>& q, const In<Float>& k, const In<Float>& v,
              const Tiling& tiling, bool is_packed)
      : s_(s), k_(k), v_(v), tiling_(tiling), is_packed_(is_packed),
        queries_(q, {tiling.rows, tiling.width}, {.stages = 1, .skips_outer_rows = true}),
        keys_(k, {tiling.keys, tiling.width}), values_(v, {tiling.keys, tiling.value_width}),
        pipeline_(s, {.stages = tiling.stages}, queries_, keys_, values_) {}

  void walk(const Sequence& sequence, const Coords& query_corner, const Int& shared_head,
            const KeySteps& steps, Softmax& softmax) const {
    const Walk own{sequence, shared_head, steps, softmax};
    tiling_.overlaps ? walk_overlapped(own, query_corner) : walk_in_turn(own, query_corner);
  }

private:
  struct Walk {
    const Sequence& sequence;
    const Int& shared_head;
    const KeySteps& steps;
    Softmax& softmax;
  };

  [[nodiscard]] Corner corner_of(const Feed& feed, const Walk& walk, const Int& step) const {
    const Sequence& sequence = walk.sequence;
    const Int first = walk.steps.first_key(step);
    if (!is_packed_ || tiling_.overlaps) {
      return feed.at({sequence.batch, walk.shared_head, sequence.key_start + first, 0});
    }
    // Zeros stand in for the keys and the values of the sequence before.
    const In<Float>& x = &feed == &keys_ ? k_ : v_;
    return gathered_rows(
        feed, x, [sequence, first, head = walk.shared_head](const Int& row) -> RowPlace {
          return {sequence.batch, head, sequence.key_start + first + row, first + row >= 0};
        });
  }

  [[nodiscard]] Tile weigh(const Walk& walk, const Int& step, const Tile& products) const {
    return cast(walk.softmax.weigh(products, walk.steps.first_key(step), walk.steps.is_cut(step)),
                v_.dtype());
  }

  void walk_in_turn(const Walk& walk, const Coords& query_corner) const {
    pipeline_.fetch({queries_.at(query_corner)}, [&](const SharedTile& query) {
      pipeline_.for_each(
          s_.range(walk.steps.count()),
          [&](const Int& step) {
            return Corners{corner_of(keys_, walk, step), corner_of(values_, walk, step)};
          },
          [&](const Int& step, const SharedTile& key, const SharedTile& value) {
            walk.softmax.sum.add_dot(weigh(walk, step, dot(query, key)), value.transposed());
          });
    });
  }

  /// Each step weighs one block of keys while the tensor cores add the values of the last.
  void walk_overlapped(const Walk& walk, const Coords& query_corner) const {
    const Accumulator& sum = walk.softmax.sum;
    const Int count = walk.steps.count();
    TileVar weights = cast(Accumulator(s_, f32, {tiling_.rows, tiling_.keys}).get(), v_.dtype());
    pipeline_.fetch({queries_.at(query_corner)}, [&](const SharedTile& query) {
      const Int first = s_.constant(0, index_type);
      pipeline_.fetch({corner_of(keys_, walk, first)}, [&](const SharedTile& key) {
        weights = weigh(walk, first, dot(query, key));
      });
      pipeline_.for_each(
          s_.range(1, count),
          [&](const Int& step) {
            return Corners{corner_of(keys_, walk, step), corner_of(values_, walk, step - 1)};
          },
          [&](const Int& step, const SharedTile& key, const SharedTile& value) {
            const Accumulator products = dot_async(query, key);
            sum.add_dot_async(weights, value.transposed());
            weights = weigh(walk, step, products);
          });
    });
    pipeline_.fetch({corner_of(values_, walk, count - 1)}, [&](const SharedTile& value) {
      if (!is_packed_) {
        return sum.add_dot(weights, value.transposed());
      }
      // A NaN among the values of the sequence before would survive a weight of 0.
      const Tile is_own = row_indices(s_, tiling_.keys) + walk.steps.first_key(count - 1) >= 0;
      sum.add_dot(weights, share(select(is_own, load(value), 0)).transposed());
    });
  }

  Scope& s_;
  In<Float> k_;
  In<Float> v_;
  Tiling tiling_;
  bool is_packed_;
  Feed queries_;
  Feed keys_;
  Feed values_;
  Pipeline pipeline_;
};

/// One slot of one of all the sequences' heads. A head past the last is no work.
struct Item {
  Int head;
  Int slot;
};

/// Among a few heads, the last slots come first, since they see the most keys. Every other round
/// goes backwards over the cubes, which evens out their work.
Item sorted_item(Scope& s, const Schedule& schedule, const Int& all_heads, const Int& round) {
  const Int place = select((round & 1) == 0, s.cube_pos(), s.cube_count() - 1 - s.cube_pos());
  const Int number = (round * s.cube_count()) + place;
  const Int most = max(schedule.heads_together, 1);
  const Int first_head = number / (most * schedule.slots) * most;
  const Int together = clamp(all_heads - first_head, 1, most);
  const Int rank = number - (first_head * schedule.slots);
  return {select(number < all_heads * schedule.slots, first_head + (rank % together), all_heads),
          schedule.slots - 1 - (rank / together)};
}

/// In two rounds, a cube takes a slot from each end of one head. Under a causal mask, all such
/// pairs are the same work.
Item paired_item(Scope& s, const Schedule& schedule, const Int& all_heads, const Int& round) {
  const Int pair = ((round >> 1) * s.cube_count()) + s.cube_pos();
  const Int pairs = (schedule.slots + 1) >> 1;
  const Int early = pair % pairs;
  const Int late = schedule.slots - 1 - early;
  const Bool is_second = (round & 1) == 1;
  return {select(is_second & (early == late), all_heads, pair / pairs),
          select(is_second, early, late)};
}

/// Calls `body(batch, head, slot)` for the cube's share.
void for_each_slot(Scope& s, const In<Float>& q, const Schedule& schedule,
                   const std::function<void(const Int&, const Int&, const Int&)>& body) {
  const Int all_heads = q.shape(0) * q.shape(1);
  for (const Int round : s.range(schedule.rounds).unroll(1)) {
    Var head = all_heads;
    Var slot = all_heads;
    const auto take = [&](const Item& item) {
      head = item.head;
      slot = item.slot;
    };
    s.if_(schedule.heads_together == 0, [&] {
       take(paired_item(s, schedule, all_heads, round));
     }).else_([&] { take(sorted_item(s, schedule, all_heads, round)); });
    s.if_(head < all_heads, [&] { body(head / q.shape(1), head % q.shape(1), slot); });
  }
}

void blocks_kernel(Scope& s, In<Float> q, In<Float> k, In<Float> v, Out<Float> o,
                   const std::optional<Out<Float>>& log_sum_exp, const Sequences& sequences,
                   const Scoring& scoring, const Schedule& schedule, const Tiling& tiling) {
  const BlockWalker walker(s, q, k, v, tiling, sequences.are_packed());
  sequences.check(s);
  for_each_slot(s, q, schedule, [&](const Int& batch, const Int& head, const Int& slot) {
    const QueryRows rows =
        rows_in_slot(s, sequences, batch, head, schedule.first_slot + slot, tiling.rows);
    const Sequence& sequence = rows.sequence;
    const auto list = [&](const Int& place) {
      return cast(Int(View(schedule.lists.value())[{batch, head, slot, place}]), index_type);
    };
    const Coords corner{batch, head, sequence.query_start + rows.first, 0};
    const auto write = [&](const Out<Float>& to, const Tile& tile) {
      sequences.are_packed()
          ? store(to, Box{corner, tile.shape(), {sequence.query_start + sequence.queries}}, tile)
          : store_final(to, corner, tile);
    };
    // The rows that pad a sequence get zeros, but those after a packed one are the next one's.
    s.if_(sequences.are_packed() ? rows.first < sequence.queries : s.constant(true, boolean), [&] {
      Softmax softmax(s, scoring, rows, tiling.value_width);
      const KeySteps steps(scoring.visibility, rows, tiling.keys,
                           schedule.lists ? std::function(list) : nullptr);
      walker.walk(sequence, corner, head / schedule.group, steps, softmax);
      write(o, cast(softmax.result(), o.dtype()));
      if (log_sum_exp) {
        write(*log_sum_exp, softmax.log_sum_exp());
      }
    });
  });
}

} // namespace

void launch_blocks(const Stream& stream, const Plan& plan, const Problem& problem,
                   std::span<const Tensor> outputs) {
  static const Kernel kernel{"attention", blocks_kernel,
                             library_options({"q", "k", "v", "o", "log_sum_exp", "sequences",
                                              "scoring", "schedule", "tiling"})};
  const bool gathers = problem.is_packed() && !plan.tiling.overlaps;
  const std::int64_t all_heads = problem.batch() * problem.heads();
  const std::int64_t count = slot_count(problem, plan.tiling.rows);
  for (std::int64_t first = 0; first < count;) {
    const std::optional<Tensor> lists =
        problem.has_own_mask() ? std::optional(list_blocks(stream, problem, plan.tiling, first))
                               : std::nullopt;
    const std::int64_t slots = lists ? lists->shape(2) : count;
    const std::int64_t each = plan.heads_together == 0 ? 2 : 1;
    const std::int64_t shares = all_heads * ceil_div(slots, each);
    const std::int64_t cubes = std::min(shares, plan.cubes);
    kernel.launch(stream, Grid(cubes), problem.q, gathers ? for_gathering(problem.k) : problem.k,
                  gathers ? for_gathering(problem.v) : problem.v, outputs[0],
                  outputs.size() > 1 ? std::optional(outputs[1].unsqueeze(3)) : std::nullopt,
                  sequences_of(problem),
                  scoring_of(problem, stream.device().target(), ScoreForm::Scaled),
                  {as_index(first), as_index(slots), as_index(each * ceil_div(shares, cubes)),
                   as_index(std::min(plan.heads_together, all_heads)), problem.group(), lists},
                  plan.tiling);
    first += slots;
  }
}

} // namespace kiln::detail::attention

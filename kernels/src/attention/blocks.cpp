// The `blocks` routine, in which a cube takes a block of queries through all the keys that it sees.
#include "kernels/src/attention/schedule.hpp"

namespace kiln::detail::attention {
namespace {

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
    const Int first = walk.steps.first_key(step);
    return is_packed_ && !tiling_.overlaps
               ? walk.sequence.gathered_keys(feed, &feed == &keys_ ? k_ : v_, walk.shared_head,
                                             first)
               : feed.at(walk.sequence.key_corner(walk.shared_head, first));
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

void blocks_kernel(Scope& s, In<Float> q, In<Float> k, In<Float> v, Out<Float> o,
                   const std::optional<Out<Float>>& log_sum_exp, const Sequences& sequences,
                   const Scoring& scoring, const Schedule& schedule, const Divisor& group,
                   const Tiling& tiling) {
  const BlockWalker walker(s, q, k, v, tiling, sequences.are_packed());
  sequences.check(s);
  schedule.for_each_slot(s, [&](const Int& batch, const Int& head, const Int& slot) {
    const QueryRows rows =
        rows_in_slot(s, sequences, batch, head, schedule.first_slot + slot, tiling.rows);
    s.if_(sequences.has_results(s, rows), [&] {
      Softmax softmax(s, scoring, rows, tiling.value_width);
      const KeySteps steps(scoring.visibility, schedule, rows, {batch, head, slot}, tiling.keys);
      walker.walk(rows.sequence, rows.corner(head), head / group, steps, softmax);
      sequences.store_rows(o, rows, head, cast(softmax.result(), o.dtype()));
      if (log_sum_exp) {
        sequences.store_rows(*log_sum_exp, rows, head, softmax.log_sum_exp());
      }
    });
  });
}

} // namespace

void launch_blocks(const Stream& stream, const Plan& plan, const Problem& problem,
                   std::span<const Tensor> outputs) {
  static const Kernel kernel{"attention", blocks_kernel,
                             library_options({"q", "k", "v", "o", "log_sum_exp", "sequences",
                                              "scoring", "schedule", "group", "tiling"})};
  const bool gathers = problem.is_packed() && !plan.tiling.overlaps;
  for_each_launch(stream, plan, problem, problem.heads(), [&](Grid grid, const auto& schedule) {
    kernel.launch(stream, grid, problem.q, gathers ? for_gathering(problem.k) : problem.k,
                  gathers ? for_gathering(problem.v) : problem.v, outputs[0],
                  outputs.size() > 1 ? std::optional(outputs[1].unsqueeze(3)) : std::nullopt,
                  sequences_of(problem),
                  scoring_of(problem, stream.device().target(), ScoreForm::Scaled), schedule,
                  problem.group(), plan.tiling);
  });
}

} // namespace kiln::detail::attention

// The pass over the keys, in which a cube takes a block of them through all the queries that see
// them. Its problem is transposed, so that the weights are left factors, which stay in registers.
#include "kernels/src/attention/gradients.hpp"

namespace kiln::detail::attention {
namespace {

/// A kernel's parameter, with the tensors that `launch_over_keys` is given.
struct KeyResults {
  std::optional<Out<Float>> q_sums;
  std::optional<Out<Float>> k;
  std::optional<Out<Float>> v;
  Divisor parts;
};

class KeyWalker {
public:
  KeyWalker(Scope& s, const Operands& x, const In<Float>& statistics, const KeyResults& out,
            const Sequences& sequences, const Scoring& scoring, const Schedule& schedule,
            const Tiling& tiling)
      : s_(s), x_(x), statistics_(statistics), out_(out), sequences_(sequences), scoring_(scoring),
        schedule_(schedule), tiling_(tiling),
        keys_(x.k, {tiling.rows, tiling.width}, {.stages = 1, .skips_outer_rows = !out.q_sums}),
        values_(x.v, {tiling.rows, tiling.value_width}, {.stages = 1}),
        queries_(x.q, {tiling.keys, tiling.width}),
        gradients_(x.gradient, {tiling.keys, tiling.value_width}),
        rows_of_statistics_(statistics, {tiling.keys, statistics_width}),
        pipeline_(s, {.stages = tiling.stages}, feeds()) {}

  void walk(const Int& batch, const Int& result_head, const Int& slot) const {
    const Int shared_head = result_head / out_.parts;
    const QueryRows rows =
        rows_in_slot(s_, sequences_, batch, shared_head, schedule_.first_slot + slot, tiling_.rows);
    s_.if_(sequences_.has_results(s_, rows), [&] {
      Block block{rows, result_head % out_.parts, slot};
      Corners held{keys_.at(rows.corner(shared_head))};
      if (out_.k) {
        block.k_sum.emplace(s_, f32, TileShape{tiling_.rows, tiling_.width});
        held.push_back(values_.at(rows.corner(shared_head)));
      }
      if (out_.v) {
        block.v_sum.emplace(s_, f32, TileShape{tiling_.rows, tiling_.value_width});
      }
      pipeline_.fetch(held, [&](const SharedTile& key, const auto&... value) {
        const Int group = x_.q.shape(1) / x_.k.shape(1);
        for (const Int head : s_.range(shared_head * group, (shared_head + 1) * group).unroll(1)) {
          walk_head(block, head, {key, value...});
        }
      });
      if (out_.k && block.k_sum) {
        store_gradient(*out_.k, sequences_, rows, result_head, *block.k_sum * scoring_.scale);
      }
      if (out_.v && block.v_sum) {
        store_gradient(*out_.v, sequences_, rows, result_head, *block.v_sum);
      }
    });
  }

private:
  struct Block {
    const QueryRows& rows;
    Int part;
    Int slot;
    std::optional<Accumulator> k_sum{};
    std::optional<Accumulator> v_sum{};
  };

  [[nodiscard]] std::vector<Feed> feeds() const {
    std::vector all{keys_, queries_, gradients_, rows_of_statistics_};
    if (out_.k) {
      all.push_back(values_);
    }
    return all;
  }

  /// `held` has the keys, and the values if the pass needs dP.
  void walk_head(const Block& block, const Int& head, const std::vector<SharedTile>& held) const {
    const QueryRows rows = block.rows.in_head(s_, head);
    const Sequence& sequence = rows.sequence;
    const KeySteps steps(scoring_.visibility, schedule_, rows, {sequence.batch, head, block.slot},
                         tiling_.keys, out_.q_sums ? added_rows : 1);
    const Weigher weigher(s_, scoring_, rows, steps);
    const auto corners = [&](const Int& step) {
      const Int first = steps.first_key(step);
      return Corners{
          step_corner(queries_, x_.q, sequences_, sequence, head, first),
          step_corner(gradients_, x_.gradient, sequences_, sequence, head, first),
          step_corner(rows_of_statistics_, statistics_, sequences_, sequence, head, first)};
    };
    pipeline_.for_each(
        s_.range(block.part, steps.count(), out_.parts.get()), corners,
        [&](const Int& step, const SharedTile& query, const SharedTile& gradient,
            const SharedTile& statistics) {
          const Accumulator products = dot_async(held.front(), query);
          const auto dp =
              block.k_sum ? std::optional(dot_async(held.back(), gradient)) : std::nullopt;
          const auto read = [&](Statistic which) {
            return load_row(products, statistics.transposed(), which);
          };
          const auto [weights, with_slopes] = weigher.weigh(
              step, products, read(shift),
              scoring_.form == ScoreForm::Exact ? std::optional(read(normalizer)) : std::nullopt);
          if (block.v_sum) {
            block.v_sum->add_dot_async(cast(weights, query.dtype()), gradient.transposed());
          }
          if (!block.k_sum || !dp) {
            return;
          }
          const Tile ds = cast(with_slopes * (*dp - read(delta)), query.dtype());
          if (!out_.q_sums) {
            return block.k_sum->add_dot(ds, query.transposed());
          }
          const Accumulator terms = dot_async(share(ds).transposed(), held.front().transposed());
          block.k_sum->add_dot_async(ds, query.transposed());
          const Int row = steps.first_key(step) + (out_.q_sums->shape(2) - sequence.keys);
          atomic_add(*out_.q_sums, {sequence.batch, head, row / added_rows * added_rows, 0}, terms);
        });
  }

  Scope& s_;
  const Operands& x_;
  const In<Float>& statistics_;
  const KeyResults& out_;
  const Sequences& sequences_;
  const Scoring& scoring_;
  const Schedule& schedule_;
  Tiling tiling_;
  Feed keys_;
  Feed values_;
  Feed queries_;
  Feed gradients_;
  Feed rows_of_statistics_;
  Pipeline pipeline_;
};

void keys_kernel(Scope& s, const Operands& x, In<Float> statistics, const KeyResults& out,
                 const Sequences& sequences, const Scoring& scoring, const Schedule& schedule,
                 const Tiling& tiling) {
  const KeyWalker walker(s, x, statistics, out, sequences, scoring, schedule, tiling);
  start_early(s);
  schedule.for_each_slot(s, [&](const Int& batch, const Int& head, const Int& slot) {
    // The first keys are seen by the most queries.
    walker.walk(batch, head, schedule.slots - 1 - slot);
  });
}

} // namespace

void launch_over_keys(const Backward& call, const Plan& plan, const std::optional<Tensor>& q_sums,
                      const std::optional<Tensor>& k, const std::optional<Tensor>& v) {
  static const Kernel kernel{
      "attention_key_gradients", keys_kernel,
      library_options({"x", "statistics", "out", "sequences", "scoring", "schedule", "tiling"})};
  const Problem problem = call.problem.transposed();
  const std::int64_t heads = problem.shared_heads() * plan.parts;
  for_each_launch(call.stream, plan, problem, heads, [&](Grid grid, const auto& schedule) {
    kernel.launch(
        call.stream, grid,
        {call.for_steps(problem.q), problem.k, call.for_steps(call.gradient), problem.v},
        call.for_steps(call.statistics), {q_sums, k, v, plan.parts}, sequences_of(problem),
        scoring_of(problem, call.stream.device().target(), call.form()), schedule, plan.tiling);
  });
}

} // namespace kiln::detail::attention

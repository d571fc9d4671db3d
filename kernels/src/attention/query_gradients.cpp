// The pass over the queries, in which a cube takes a block of them through all the keys that they
// see.
#include "kernels/src/attention/gradients.hpp"

namespace kiln::detail::attention {
namespace {

void queries_kernel(Scope& s, const Operands& x, Out<Float> statistics, Out<Float> q_gradient,
                    const Sequences& sequences, const Scoring& scoring, const Schedule& schedule,
                    const Divisor& group, const Tiling& tiling) {
  const FeedOptions held{.stages = 1, .skips_outer_rows = true};
  const Feed queries(x.q, {tiling.rows, tiling.width}, held);
  const Feed gradients(x.gradient, {tiling.rows, tiling.value_width}, held);
  const Feed keys(x.k, {tiling.keys, tiling.width});
  const Feed values(x.v, {tiling.keys, tiling.value_width});
  const Pipeline pipeline(s, {.stages = tiling.stages}, queries, gradients, keys, values);
  start_early(s);
  schedule.for_each_slot(s, [&](const Int& batch, const Int& head, const Int& slot) {
    const QueryRows rows =
        rows_in_slot(s, sequences, batch, head, schedule.first_slot + slot, tiling.rows);
    s.if_(sequences.has_results(s, rows), [&] {
      const KeySteps steps(scoring.visibility, schedule, rows, {batch, head, slot}, tiling.keys);
      const Weigher weigher(s, scoring, rows, steps);
      const Accumulator sum(s, f32, {tiling.rows, tiling.width});
      TileVar total = sum.per_row(0);
      const Tile shifts = load_like(total, statistics, rows.corner(head, shift));
      const Tile deltas = load_like(total, statistics, rows.corner(head, delta));
      const auto corners = [&](const Int& step) {
        const Int first = steps.first_key(step);
        return Corners{step_corner(keys, x.k, sequences, rows.sequence, head / group, first),
                       step_corner(values, x.v, sequences, rows.sequence, head / group, first)};
      };
      pipeline.fetch(
          {queries.at(rows.corner(head)), gradients.at(rows.corner(head))},
          [&](const SharedTile& query, const SharedTile& gradient) {
            pipeline.for_each(
                s.range(steps.count()), corners,
                [&](const Int& step, const SharedTile& key, const SharedTile& value) {
                  const Accumulator products = dot_async(query, key);
                  const Accumulator dp = dot_async(gradient, value);
                  const auto [weights, with_slopes] = weigher.weigh(step, products, shifts, {});
                  if (scoring.form == ScoreForm::Exact) {
                    total += weights.sum(1);
                  }
                  sum.add_dot(cast(with_slopes * (dp - deltas), key.dtype()), key.transposed());
                });
          });
      if (scoring.form != ScoreForm::Exact) {
        return store_gradient(q_gradient, sequences, rows, head, sum * scoring.scale);
      }
      const Tile normalizers = select(total == 0, 0, recip(total));
      store_gradient(q_gradient, sequences, rows, head, sum * (normalizers * scoring.scale));
      const Int end = rows.sequence.query_start + rows.sequence.queries;
      store(statistics, Box{rows.corner(head, normalizer), normalizers.shape(), {end}},
            normalizers);
    });
  });
}

} // namespace

void launch_over_queries(const Backward& call, const Plan& plan, const Tensor& q_gradient) {
  static const Kernel kernel{"attention_query_gradients", queries_kernel,
                             library_options({"x", "statistics", "q_gradient", "sequences",
                                              "scoring", "schedule", "group", "tiling"})};
  const Problem& problem = call.problem;
  for_each_launch(call.stream, plan, problem, problem.heads(),
                  [&](Grid grid, const auto& schedule) {
                    kernel.launch(call.stream, grid,
                                  {problem.q, call.for_steps(problem.k), call.gradient,
                                   call.for_steps(problem.v)},
                                  call.statistics, q_gradient, sequences_of(problem),
                                  scoring_of(problem, call.stream.device().target(), call.form()),
                                  schedule, problem.group(), plan.tiling);
                  });
}

} // namespace kiln::detail::attention

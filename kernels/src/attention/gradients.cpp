// The backward pass: the small kernels before and after its passes, and the code that those share.
#include "kernels/src/attention/gradients.hpp"

#include <numbers>

namespace kiln::detail::attention {
namespace {

/// The rows of a cube in the small kernels.
constexpr int small_rows = 32;

/// A cube's corner in a tensor of [batch, heads, length, ...].
Coords small_corner(Scope& s, const Int& heads, const Int& length) {
  const Int blocks = (length + (small_rows - 1)) / small_rows;
  const Int head = s.cube_pos() / blocks;
  return {head / heads, head % heads, s.cube_pos() % blocks * small_rows, 0};
}

/// It also clears any `sums`, for a lone pass.
void statistics_kernel(Scope& s, In<Float> result, In<Float> gradient, In<Float> log_sum_exp,
                       Out<Float> statistics, const std::optional<Out<Float>>& sums,
                       const Sequences& sequences, const Tiling& tiling, ScoreForm form) {
  start_early(s);
  sequences.check(s);
  const Coords corner = small_corner(s, result.shape(1), result.shape(2));
  const Box box{corner, {small_rows, tiling.value_width}};
  const Tile mean = (widen(load(result, box)) * widen(load(gradient, box))).sum(1);
  const Tile logs = load_like(mean, log_sum_exp, corner);
  const double unit = form == ScoreForm::Exact ? 1 : std::numbers::log2e;
  const Tile own_shift = select(logs == -infinity, infinity, logs * unit);
  store(statistics, corner, select(column_indices(s, statistics_width) == +shift, own_shift, mean));
  if (sums) {
    store(*sums, corner, full(s, {small_rows, tiling.width}, 0, f32));
  }
}

/// Each head of `out` is `factor` times the sum of some heads of `parts`, whose rows end level with
/// its own.
void finish_kernel(Scope& s, In<Float> parts, Out<Float> out, const Float& factor, int width) {
  start_early(s);
  const Coords corner = small_corner(s, out.shape(1), out.shape(2));
  const std::vector<Int> at = corner.expand_origin(s.builder());
  const Int count = parts.shape(1) / out.shape(1);
  const Int row = at[2] + (parts.shape(2) - out.shape(2));
  TileVar sum = full(s, {small_rows, width}, 0, f32);
  for (const Int part : s.range(count)) {
    sum += load(parts, {{at[0], (at[1] * count) + part, row, 0}, {small_rows, width}});
  }
  store(out, corner, cast(sum * factor, out.dtype()));
}

Grid small_grid(const Tensor& x) {
  return Grid(x.shape(0) * x.shape(1) * ceil_div(x.shape(2), small_rows));
}

void prepare(const Backward& call, const Tiling& tiling, const std::optional<Tensor>& q_sums) {
  static const Kernel kernel{"attention_statistics", statistics_kernel,
                             library_options({"result", "gradient", "log_sum_exp", "statistics",
                                              "sums", "sequences", "tiling", "form"})};
  if (const auto& forward = call.problem.forward; forward && call.statistics.size() > 0) {
    kernel.launch(call.stream, small_grid(call.statistics), forward->result, call.gradient,
                  forward->log_sum_exp.unsqueeze(3), call.statistics, q_sums,
                  sequences_of(call.problem),
                  {.width = tiling.width, .value_width = tiling.value_width}, call.form());
  }
}

void finish(const Stream& stream, const std::optional<Tensor>& parts, const Tensor& out,
            double factor) {
  static const Kernel kernel{"attention_finish", finish_kernel,
                             library_options({"parts", "out", "factor", "width"})};
  if (parts && out.size() > 0) {
    kernel.launch(stream, small_grid(out), *parts, out, Scalar(factor, f32),
                  static_cast<int>(out.shape(3)));
  }
}

void pass_over_keys(const Backward& call, const Pass& pass, const std::optional<Tensor>& q_sums,
                    const Tensor& k_gradient, const Tensor& v_gradient) {
  const std::int64_t parts = pass.plan.parts;
  const auto place_for = [&](const Tensor& out) {
    return parts == 1 ? out
                      : call.stream.empty(
                            f32, {out.shape(0), out.shape(1) * parts, out.shape(2), out.shape(3)});
  };
  const auto k = pass.gives_k ? std::optional(place_for(k_gradient)) : std::nullopt;
  const auto v = pass.gives_v ? std::optional(place_for(v_gradient)) : std::nullopt;
  launch_over_keys(call, pass.plan, q_sums, k, v);
  if (parts > 1) {
    finish(call.stream, k, k_gradient, 1);
    finish(call.stream, v, v_gradient, 1);
  }
}

} // namespace

Weights Weigher::weigh(const Int& step, const Tile& products, const Tile& shifts,
                       const std::optional<Tile>& normalizers) const {
  const Int first = steps_.first_key(step);
  if (scoring_.form == ScoreForm::Scaled) {
    const Tile weights =
        masked(step, approx::exp2(products * (scoring_.scale * std::numbers::log2e) - shifts));
    return {weights, weights};
  }
  const Tile capped = scoring_.capped(products, scoring_.scale);
  // Adding 0 rounds each score as the forward pass did. Else its last product could fuse with the
  // shift.
  const Tile scores = scoring_.changed(s_, rows_, first, capped, scoring_.function) + 0;
  const Tile powers = approx::exp(scores - shifts);
  const Tile weights = masked(step, normalizers ? powers * *normalizers : powers);
  if (!scoring_.soft_cap && !scoring_.derivative) {
    return {weights, weights};
  }
  TileVar with_slopes = weights;
  if (scoring_.soft_cap) {
    const Tile ratios = capped * recip(*scoring_.soft_cap);
    with_slopes *= 1 - ratios * ratios;
  }
  if (scoring_.derivative) {
    with_slopes *= scoring_.changed(s_, rows_, first, capped, scoring_.derivative);
  }
  return {weights, select(weights == 0, 0, with_slopes)};
}

Tile Weigher::masked(const Int& step, const Tile& given) const {
  TileVar weights = given;
  s_.if_(steps_.is_cut(step) | (rows_.last >= rows_.sequence.queries), [&] {
    const Tile seen = scoring_.visibility.sees(s_, rows_, steps_.first_key(step), weights);
    weights = select(seen && rows_.queries < rows_.sequence.queries, weights, 0);
  });
  return weights;
}

Corner step_corner(const Feed& feed, const In<Float>& x, const Sequences& sequences,
                   const Sequence& sequence, const Int& head, const Int& first) {
  return sequences.are_packed() ? sequence.gathered_keys(feed, x, head, first)
                                : feed.at(sequence.key_corner(head, first));
}

void store_gradient(const Out<Float>& to, const Sequences& sequences, const QueryRows& rows,
                    const Int& head, const Tile& sums) {
  const Int count = select(rows.sequence.keys > 0, rows.sequence.queries, 0);
  sequences.store_rows(to, rows, head, cast(select(rows.queries < count, sums, 0), to.dtype()));
}

void launch_gradients(const Stream& stream, std::span<const Pass> passes, const Problem& problem,
                      std::span<const Tensor> outputs) {
  const auto for_each_query = [&](std::int64_t queries, std::int64_t width) {
    return stream.empty(f32, {problem.batch(), problem.heads(), queries, width});
  };
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a problem that has passes has it.
  const Backward call{stream, problem, problem.forward->gradient,
                      for_each_query(problem.queries(), statistics_width)};
  std::optional<Tensor> q_sums;
  if (passes.size() == 1) {
    q_sums = for_each_query(round_up(problem.queries(), added_rows), problem.q.shape(3));
  }
  prepare(call, passes.front().plan.tiling, q_sums);
  for (const Pass& pass : passes) {
    pass.gives_k || pass.gives_v ? pass_over_keys(call, pass, q_sums, outputs[1], outputs[2])
                                 : launch_over_queries(call, pass.plan, outputs[0]);
  }
  finish(stream, q_sums, outputs[0], problem.scale());
}

} // namespace kiln::detail::attention

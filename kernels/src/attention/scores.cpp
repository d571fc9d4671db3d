// The masks, the scores and the softmax that the attention kernels share, and their arguments.
#include "kernels/src/attention/scores.hpp"

#include <numbers>

namespace kiln::detail::attention {
namespace {

Parameter<ScoreTensor>::Argument varying_part(const Tensor& given) {
  std::vector parts{given};
  int axes = 0;
  for (int axis = given.rank() - 1; axis >= 0; --axis) {
    const bool varies = given.stride(axis) != 0;
    axes |= varies ? 1 << axis : 0;
    parts.push_back(varies ? parts.back() : parts.back().select(axis, 0));
  }
  return {parts.back(), axes};
}

std::optional<Parameter<ScoreTensor>::Argument> score_tensor(const std::optional<Tensor>& given) {
  return given ? std::optional(varying_part(*given)) : std::nullopt;
}

std::optional<KeyedFunction> keyed(const std::optional<Elementwise>& traced, const Target& target) {
  if (!traced) {
    return std::nullopt;
  }
  return KeyedFunction(*traced, traced->kept()->operand_dtypes(), 1, target);
}

} // namespace

Number ScoreTensor::read(const ScorePlace& place) const {
  const Sequence& sequence = place.sequence;
  const std::array<Int, 4> coords{sequence.batch, place.head, sequence.query_start + place.query,
                                  sequence.key_start + place.key};
  std::vector offsets{Int(sequence.batch * 0)};
  for (int axis = 0, own = 0; axis < 4; ++axis) {
    if ((axes >> axis & 1) != 0) {
      const Int inside = clamp(coords.at(axis), 0, tensor.shape(own) - 1);
      offsets.push_back(offsets.back() + (inside * tensor.stride(own++)));
    }
  }
  return tensor[offsets.back()];
}

KeyRange Visibility::range_of(const QueryRows& rows) const {
  const Sequence& sequence = rows.sequence;
  const Int end = clamp(sequence.position_of(rows.last) + ahead + 1, 0, sequence.keys);
  const Int high = select(rows.first < sequence.queries, end, 0);
  return {clamp(sequence.position_of(rows.first) - behind + 1, 0, high), high};
}

Bool Visibility::cuts(const QueryRows& rows, const Int& first_key, int count) const {
  return (first_key < max(rows.sequence.position_of(rows.last) - behind + 1, 0)) |
         (first_key + count - 1 > rows.sequence.position_of(rows.first) + ahead);
}

Tile Visibility::sees(Scope& s, const QueryRows& rows, const Int& first_key,
                      const Tile& like) const {
  const Tile columns = column_indices(s, like.shape().columns);
  const Tile positions = rows.queries + (rows.sequence.keys - rows.sequence.queries);
  const Tile is_near = columns >= max(positions - behind + 1, 0) - first_key &&
                       columns <= positions + (ahead - first_key);
  if (!has_own_mask()) {
    return is_near;
  }
  const auto is_shown = [&](const Number& /*like*/, const Int& head, const Int& query,
                            const Int& key) {
    const ScorePlace place{rows.sequence, head, query, key};
    const Bool in_mask = mask ? mask->read(place).as<Bool>() : s.constant(true, boolean);
    return function ? in_mask & function->expand(s, operands_at(place)).front().as<Bool>()
                    : in_mask;
  };
  return is_near && map({like, rows.heads, rows.queries, columns + first_key}, is_shown);
}

std::vector<Number> Visibility::operands_at(const ScorePlace& place) const {
  const Sequence& sequence = place.sequence;
  const Int row = min(place.query, sequence.queries - 1);
  std::vector<Number> operands;
  for (const Int& position : {sequence.number, place.head,
                              is_transposed ? max(place.key, 0) + sequence.queries - sequence.keys
                                            : sequence.position_of(row),
                              is_transposed ? row : place.key}) {
    operands.emplace_back(cast(position, i32));
  }
  for (const ScoreTensor& extra : extras) {
    operands.push_back(extra.read(place));
  }
  return operands;
}

Tile Scoring::capped(const Tile& products, const Float& factor) const {
  if (!soft_cap) {
    return products * factor;
  }
  const Tile ratios = products * (factor / *soft_cap);
  return (form == ScoreForm::Exact ? tanh(ratios) : approx::tanh(ratios)) * *soft_cap;
}

Tile Scoring::changed(Scope& s, const QueryRows& rows, const Int& first_key, const Tile& capped,
                      const std::optional<KeyedFunction>& last) const {
  if (!bias && !last) {
    return capped;
  }
  const auto change = [&](const Float& score, const Int& head, const Int& query, const Int& key) {
    const ScorePlace place{rows.sequence, head, query, key};
    std::vector<Number> operands{bias ? score + cast(bias->read(place), f32).as<Float>() : score};
    if (!last) {
      return operands.front();
    }
    std::ranges::copy(visibility.operands_at(place), std::back_inserter(operands));
    return last->expand(s, operands).front();
  };
  const Tile keys = column_indices(s, capped.shape().columns) + first_key;
  return map({capped, rows.heads, rows.queries, keys}, change);
}

Softmax::Softmax(Scope& s, const Scoring& scoring, const QueryRows& rows, int value_width,
                 std::optional<Float> factor)
    : sum(s, f32, {rows.queries.shape().rows, value_width}), s_(s), scoring_(scoring), rows_(rows),
      scale_(factor ? scoring.scale * *factor : scoring.scale), peak_(sum.per_row(-infinity)),
      total_(sum.per_row(0)) {}

Tile Softmax::weigh(const Tile& products, const Int& first_key, const Bool& is_cut) {
  TileVar scores = scoring_.form == ScoreForm::Scaled
                       ? products
                       : scoring_.changed(s_, rows_, first_key, scoring_.capped(products, scale_),
                                          scoring_.function);
  s_.if_(is_cut, [&] {
    scores = select(scoring_.visibility.sees(s_, rows_, first_key, scores), scores, -infinity);
  });
  // The peak is a power of two, except in the exact form.
  const bool is_exact = scoring_.form == ScoreForm::Exact;
  const Float log2e = s_.constant(std::numbers::log2e, f32);
  const Float factor = scoring_.form == ScoreForm::Scaled ? scale_ * log2e : log2e;
  const auto like_peak = [&](const Tile& x) { return is_exact ? x : x * factor; };
  const auto weight_of = [&](const Tile& x) { return approx::exp2(is_exact ? x * factor : x); };

  const Tile raised = max(peak_, like_peak(scores.get().max(1)));
  const Tile shift = select(raised == -infinity, 0, raised);
  const Tile decay = weight_of(peak_ - shift);
  const Tile weights = weight_of(like_peak(scores) - shift);
  peak_ = raised;
  total_ = total_ * decay + weights.sum(1);
  sum *= decay;
  return weights;
}

Tile Softmax::is_empty() const { return total_ == 0 || rows_.queries >= rows_.sequence.queries; }

Tile Softmax::result() const { return select(is_empty(), 0, sum * recip(total_)); }

Tile Softmax::log_sum_exp() const { return peak() + log(total()); }

Tile Softmax::peak() const {
  const double unit = scoring_.form == ScoreForm::Exact ? 1 : std::numbers::ln2;
  return select(is_empty(), -infinity, peak_ * unit);
}

Tile Softmax::total() const { return select(is_empty(), 0, total_); }

Parameter<Visibility>::Argument visibility_of(const Problem& problem, const Target& target) {
  const ops::AttentionOptions& options = problem.options;
  // A block's rows go past the last query, and its position may be as low as -queries.
  const std::int64_t beyond = std::max(problem.queries(), problem.keys()) + 1024;
  std::vector<Parameter<ScoreTensor>::Argument> extras;
  std::ranges::transform(options.extras, std::back_inserter(extras), varying_part);
  const std::int64_t behind = std::min(options.window.value_or(beyond), beyond);
  const std::int64_t ahead = options.causal ? 0 : beyond;
  return {as_index(problem.is_transposed ? ahead + 1 : behind),
          as_index(problem.is_transposed ? behind - 1 : ahead),
          score_tensor(options.mask),
          keyed(options.visible, target),
          extras,
          problem.is_transposed};
}

Parameter<Scoring>::Argument scoring_of(const Problem& problem, const Target& target,
                                        ScoreForm least) {
  const ops::AttentionOptions& options = problem.options;
  const bool is_changed = options.soft_cap || problem.scale() <= 0;
  // A bias or a user's function often hides keys with the lowest finite number.
  const bool is_exact = options.bias || options.score || problem.q.dtype() == f32;
  const ScoreForm inexact = is_changed ? ScoreForm::Changed : ScoreForm::Scaled;
  return {Scalar(problem.scale(), f32),
          options.soft_cap ? std::optional(Scalar(*options.soft_cap, f32)) : std::nullopt,
          score_tensor(options.bias),
          keyed(options.score, target),
          keyed(options.score_derivative, target),
          visibility_of(problem, target),
          std::max(least, is_exact ? ScoreForm::Exact : inexact)};
}

} // namespace kiln::detail::attention

// The code that the attention kernels share, and its arguments.
#include "kernels/src/attention/scores.hpp"

#include <numbers>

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
  std::vector<Number> operands;
  for (const Int& position :
       {place.sequence.number, place.head,
        place.sequence.position_of(min(place.query, place.sequence.queries - 1)), place.key}) {
    operands.emplace_back(cast(position, i32));
  }
  for (const ScoreTensor& extra : extras) {
    operands.push_back(extra.read(place));
  }
  return operands;
}

Softmax::Softmax(Scope& s, const Scoring& scoring, const QueryRows& rows, int value_width,
                 std::optional<Float> factor)
    : sum(s, f32, {rows.queries.shape().rows, value_width}), s_(s), scoring_(scoring), rows_(rows),
      scale_(factor ? scoring.scale * *factor : scoring.scale), peak_(sum.per_row(-infinity)),
      total_(sum.per_row(0)) {}

Tile Softmax::scores_of(const Tile& products, const Int& first_key) const {
  if (scoring_.form == ScoreForm::Scaled) {
    return products;
  }
  const auto capped = [&](const Float& cap) {
    const Tile ratios = products * (scale_ / cap);
    return (scoring_.form == ScoreForm::Exact ? tanh(ratios) : approx::tanh(ratios)) * cap;
  };
  const Tile scaled = scoring_.soft_cap ? capped(*scoring_.soft_cap) : products * scale_;
  if (!scoring_.bias && !scoring_.function) {
    return scaled;
  }
  const auto change = [&](const Float& score, const Int& head, const Int& query, const Int& key) {
    const ScorePlace place{rows_.sequence, head, query, key};
    std::vector<Number> operands{
        scoring_.bias ? score + cast(scoring_.bias->read(place), f32).as<Float>() : score};
    if (!scoring_.function) {
      return operands.front();
    }
    std::ranges::copy(scoring_.visibility.operands_at(place), std::back_inserter(operands));
    return scoring_.function->expand(s_, operands).front();
  };
  const Tile keys = column_indices(s_, products.shape().columns) + first_key;
  return map({scaled, rows_.heads, rows_.queries, keys}, change);
}

Tile Softmax::weigh(const Tile& products, const Int& first_key, const Bool& is_cut) {
  TileVar scores = scores_of(products, first_key);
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

Corner gathered_rows(const Feed& feed, const In<Float>& x,
                     std::function<RowPlace(const Int&)> locate) {
  Corner corner = feed.at({});
  corner.locate = [x, locate = std::move(locate)](const Int& row,
                                                  const Int& column) -> GuardedOffset {
    const auto [batch, head, token, exists] = locate(row);
    const auto step = [&](const Int& coordinate, int axis) {
      return select(exists, coordinate, 0) * x.stride(axis);
    };
    const Int start = step(batch, 0) + step(head, 1) + step(token, 2);
    return {x.vector_size() == 1 ? start + (column * x.stride(3))
                                 : quotient(start + column, x.vector_size()),
            exists & (column < x.shape(3))};
  };
  return corner;
}

Parameter<Sequences>::Argument sequences_of(const Problem& problem) {
  const ops::AttentionOptions& options = problem.options;
  return {as_index(problem.queries()), as_index(problem.keys()), options.query_lengths,
          options.key_lengths,         options.query_ends,       options.key_ends};
}

Parameter<Visibility>::Argument visibility_of(const Problem& problem, const Target& target) {
  const ops::AttentionOptions& options = problem.options;
  // A block's rows go past the last query, and its position may be as low as -queries.
  const std::int64_t beyond = std::max(problem.queries(), problem.keys()) + 1024;
  std::vector<Parameter<ScoreTensor>::Argument> extras;
  std::ranges::transform(options.extras, std::back_inserter(extras), varying_part);
  return {as_index(std::min(options.window.value_or(beyond), beyond)),
          as_index(options.causal ? 0 : beyond), score_tensor(options.mask),
          keyed(options.visible, target), extras};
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
          visibility_of(problem, target),
          std::max(least, is_exact ? ScoreForm::Exact : inexact)};
}

} // namespace kiln::detail::attention

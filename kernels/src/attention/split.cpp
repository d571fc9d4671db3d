// The `split` routine, for a few queries. Memory bounds it, so it cuts long sequences into parts
// until every multiprocessor has some. A second kernel merges the parts' results, in a fixed order.
#include "kernels/src/attention/plan.hpp"
#include "kernels/src/attention/scores.hpp"

namespace kiln::detail::attention {
namespace {

/// A shorter part would spend more on its result than on its keys.
constexpr int least_steps = 2;
/// How many sequences' lengths are taken at once.
constexpr int sequences_per_step = 128;
/// The same for parts' results. A few take a cube of one plane, which needs no barrier.
constexpr int few_parts = 4;
constexpr int many_parts = 64;

/// Most caches have pages of whole runs of so many tokens. A step then looks up each run, and not
/// each key.
constexpr int run_tokens = 16;
/// An fp8 cache is multiplied in f16, to which it converts fastest. The other factors are scaled to
/// about this, so that f16 has the range for their small elements.
constexpr float f16_peak = 16384;

struct Pages {
  In<Int> table;
  Divisor tokens;
  /// Whether `tokens` is a multiple of `run_tokens`.
  bool has_runs;
  std::optional<In<Float>> key_scale;
  std::optional<In<Float>> value_scale;
};

/// How the sequences are cut. A *slot* holds the results of one part.
struct Cutting {
  Int batch;
  /// About how many parts there are in all.
  Int parts;
  /// [batch, 2]: each sequence's first slot, and its end.
  Out<Int> slots;
  /// Each part's greatest score, and its sum of weights. One logarithm would lose a sum beside a
  /// huge score.
  Out<Float> peaks;
  Out<Float> totals;
};

/// One of `count` even parts of a sequence's keys. If there is no such sequence, there is no work.
struct Part {
  Int sequence;
  Int number;
  Int count;
};

Int ceil_quotient(const Int& count, const Int& size) { return (count + size - 1) / size; }

/// Each cube finds the same cut: every sequence has parts of about the mean length.
Part part_in_slot(Scope& s, const Sequences& sequences, const Visibility& visibility,
                  const Cutting& cutting, const Int& slot, int step) {
  const Int most = min(sequences.most_keys, visibility.behind + sequences.most_queries);
  if (!sequences.key_lengths) {
    const Int count = clamp(most / (least_steps * step), 1, max(cutting.parts / cutting.batch, 1));
    return {slot / count, slot % count, count};
  }
  const auto lengths_from = [&](const Int& first) {
    const Tile given = load(*sequences.key_lengths, {{first}, {sequences_per_step}});
    return clamp(cast(given, i64), 0, cast(most, i64));
  };
  Var total = s.constant(0, i64);
  for (const Int first : s.range(0, cutting.batch, sequences_per_step)) {
    total += lengths_from(first).sum(-1).item().as<Int>();
  }
  const Int mean = min(ceil_quotient(total, cast(cutting.parts, i64)), cast(most, i64));
  const Int usual = max(cast(mean, index_type), least_steps * step);
  const Int zero = s.constant(0, index_type);
  Var slots_so_far = zero;
  Var sequence = zero;
  Var first_slot = zero;
  Var count = zero;
  for (const Int first : s.range(0, cutting.batch, sequences_per_step)) {
    const Tile counts = max((cast(lengths_from(first), index_type) + usual / 2) / usual, 1);
    const Tile ends = counts.cumsum(-1) + slots_so_far.get();
    const auto sum_where = [&](const Tile& holds, const Tile& x) {
      return select(holds, x, 0).sum(-1).item().as<Int>();
    };
    sequence += sum_where(ends <= slot, full_like(counts, 1));
    first_slot += sum_where(ends <= slot, counts);
    count += sum_where(ends > slot && ends - counts <= slot, counts);
    slots_so_far += counts.sum(-1).item().as<Int>();
  }
  return {sequence, slot - first_slot, count};
}

/// The parts go backwards from the last key, and each has whole steps.
KeyRange range_of_part(const KeyRange& whole, const Part& part, int step) {
  const Int size = ceil_quotient(whole.high - whole.low, part.count * step) * step;
  const Int high = max(whole.high - (part.number * size), whole.low);
  return {max(high - size, whole.low), high};
}

Int page_of(const Pages& pages, const Sequence& sequence, const Int& key) {
  return cast(Int(View(pages.table)[{sequence.number, key / pages.tokens}]), i64);
}

void check_pages(Scope& s, const Pages& pages, const Sequence& sequence, const KeyRange& range,
                 const Int& count) {
  const Int stop = select(range.low < range.high, ((range.high - 1) / pages.tokens) + 1, 0);
  for (const Int place :
       s.range((range.low / pages.tokens) + s.unit_pos(), stop, s.cube_dim().count())) {
    const Int page = page_of(pages, sequence, place * pages.tokens.get());
    s.assert_((page >= 0) & (page < cast(count, i64)), "the table names a page of the cache");
  }
}

/// No key outside `range` is read, so its page may be gone. `check_pages` reports a wrong page.
Corner corner_in_pages(const Feed& feed, const In<Float>& x, const Pages& pages,
                       const Sequence& sequence, const Int& head, const Int& first_key, int keys,
                       const KeyRange& range) {
  // Where the step's first row would be, if the page of `key` went that far.
  const auto start_by = [=](const Int& key) {
    const Int own = clamp(key, range.low, range.high - 1);
    const Int page =
        cast(min(cast(page_of(pages, sequence, own), u64), cast(x.shape(0) - 1, u64)), index_type);
    return row_start(x, page, head, (own % pages.tokens) + (first_key - own));
  };
  const Int top = select(x.shape(0) > 0, range.low - first_key, keys);
  const Int skew = first_key & (run_tokens - 1);
  std::vector<Int> starts;
  for (int key = 0; pages.has_runs && key <= keys; key += run_tokens) {
    starts.push_back(start_by(first_key - skew + key));
  }
  return gathered_rows(feed, x, [=](const Int& row) -> GuardedOffset {
    std::vector chosen{starts.empty() ? start_by(first_key + row) : starts.front()};
    for (int run = 1; run < std::ssize(starts); ++run) {
      chosen.push_back(select(skew + row >= run * run_tokens, starts[run], chosen.back()));
    }
    return {chosen.back() + (row * stride_of(x, 2)), row >= top};
  });
}

/// For each row, the power of two that brings its greatest magnitude to `f16_peak` or a little
/// more.
Tile units_of(const Tile& queries) {
  constexpr std::uint32_t exponent_bits = 0x7f80'0000;
  const Tile greatest = max(abs(queries).max(1), 0x1p-100F);
  return reinterpret(reinterpret(greatest, u32) & exponent_bits, f32) * (1 / f16_peak);
}

/// A tile of the cache, which may be narrower than the queries.
SharedTile in_dtype(const SharedTile& cached, StorageType dtype) {
  return cached.dtype() == dtype ? cached : share(cast(load(cached), dtype));
}

/// The queries are [batch, shared heads, rows, width], where the rows are those of one head after
/// another. The results are the same, with slots for the batch. With no `cutting`, a slot is a
/// whole sequence.
void split_kernel(Scope& s, In<Float> q, In<Float> k, In<Float> v,
                  const std::optional<Pages>& pages, Out<Float> o,
                  const std::optional<Out<Float>>& log_sum_exp, const Sequences& sequences,
                  const Scoring& scoring, const std::optional<Cutting>& cutting, const Int& group,
                  const Tiling& tiling) {
  const Feed queries(q, {tiling.rows, tiling.width}, {.stages = 1, .skips_outer_rows = true});
  const Feed keys(k, {tiling.keys, tiling.width});
  const Feed values(v, {tiling.keys, tiling.value_width});
  const Pipeline pipeline(s, {.stages = tiling.stages}, queries, keys, values);
  start_early(s);
  sequences.check(s);

  const Int shared_head = s.cube_pos() % k.shape(1);
  const Int blocks = (q.shape(2) + (tiling.rows - 1)) / tiling.rows;
  const Int top = s.cube_pos() / k.shape(1) % blocks * tiling.rows;
  const Int slot = s.cube_pos() / k.shape(1) / blocks;
  const Part part =
      cutting ? part_in_slot(s, sequences, scoring.visibility, *cutting, slot, tiling.keys)
              : Part{slot, slot * 0, s.constant(1, index_type)};
  s.if_(part.sequence >= q.shape(0), [&] { s.return_(); });

  const Int each = sequences.most_queries;
  const Tile indices = min(row_indices(s, tiling.rows) + top, q.shape(2) - 1);
  const QueryRows rows{sequences.at(s, part.sequence), indices / each + shared_head * group,
                       indices % each, s.constant(0, index_type), each - 1};
  const Sequence& sequence = rows.sequence;
  const KeyRange range = range_of_part(scoring.visibility.range_of(rows), part, tiling.keys);
  const auto scale_of = [&](const std::optional<In<Float>>& scales) {
    return scales ? Float(View(*scales)[{shared_head}]) : Float(s.constant(1, f32));
  };
  Softmax softmax(s, scoring, rows, tiling.value_width,
                  scale_of(pages ? pages->key_scale : std::nullopt));

  const auto corner_of = [&](const Feed& feed, const In<Float>& x, const Int& end) {
    return pages ? corner_in_pages(feed, x, *pages, sequence, shared_head, end - tiling.keys,
                                   tiling.keys, range)
                 : feed.at({sequence.batch, shared_head, end - tiling.keys, 0});
  };
  const bool takes_f16 = is_fp8(k.dtype()) && q.dtype() != f32 && !s.target().is_cpu();
  const auto walk = [&](const SharedTile& query, const std::optional<Tile>& units) {
    const StorageType dtype = query.dtype();
    pipeline.for_each(
        s.range(range.high, range.low, -tiling.keys),
        [&](const Int& end) { return Corners{corner_of(keys, k, end), corner_of(values, v, end)}; },
        [&](const Int& end, const SharedTile& key, const SharedTile& value) {
          const Int first = end - tiling.keys;
          const Bool is_cut =
              scoring.visibility.cuts(rows, first, tiling.keys) | scoring.visibility.has_own_mask();
          const Tile products = dot(query, in_dtype(key, dtype));
          const Tile weights = softmax.weigh(units ? products * *units : products, first, is_cut);
          softmax.sum.add_dot(cast(units ? weights * f16_peak : weights, dtype),
                              in_dtype(value, dtype).transposed());
        });
  };
  pipeline.fetch({queries.at({sequence.batch, shared_head, top, 0})}, [&](const SharedTile& query) {
    if (!takes_f16) {
      return walk(query, std::nullopt);
    }
    const Tile wide = widen(load(query));
    const Tile units = units_of(wide);
    walk(share(cast(wide * recip(units), f16)), convert(units, softmax.sum.per_row(0)));
  });

  const Coords corner{slot, shared_head, top, 0};
  const Float factor =
      scale_of(pages ? pages->value_scale : std::nullopt) * (takes_f16 ? 1 / f16_peak : 1);
  store(o, corner, cast(softmax.result() * factor, o.dtype()));
  if (log_sum_exp) {
    store(*log_sum_exp, corner, softmax.log_sum_exp());
  }
  if (pages) {
    check_pages(s, *pages, sequence, range, k.shape(0));
  }
  if (cutting) {
    store(cutting->peaks, corner, softmax.peak());
    store(cutting->totals, corner, softmax.total());
    s.if_((part.number == 0) & (shared_head == 0) & (top == 0) & (s.unit_pos() < 2), [&] {
      View(cutting->slots)[{part.sequence, s.unit_pos()}] =
          cast(slot + (s.unit_pos() * part.count), i32);
    });
  }
}

/// A cube for each query of each head. The parts' tensors are [heads, queries, slots, ...].
void merge_kernel(Scope& s, In<Float> parts, In<Float> peaks, In<Float> totals, In<Int> slots,
                  Out<Float> o, const std::optional<Out<Float>>& log_sum_exp, int width,
                  int parts_per_step) {
  start_early(s);
  const Int query = s.cube_pos() % o.shape(2);
  const Int head = s.cube_pos() / o.shape(2) % o.shape(1);
  const Int batch = s.cube_pos() / o.shape(2) / o.shape(1);
  const Int end = cast(Int(View(slots)[{batch, 1}]), index_type);
  Var peak = Float(s.constant(-infinity, f32));
  Var total = Float(s.constant(0, f32));
  TileVar sum = full(s, {1, width}, 0, f32);
  for (const Int first :
       s.range(cast(Int(View(slots)[{batch, 0}]), index_type), end, parts_per_step)) {
    const Coords corner{head, query, first, 0};
    const Tile values = load(parts, {corner, {parts_per_step, width}, {end}});
    const Box column{corner, {parts_per_step, 1}, {end}};
    const Tile own_peaks = load(peaks, column, -infinity);
    const Tile own_totals = load(totals, column);
    const Float new_peak = max(peak, own_peaks.max(0).item().as<Float>());
    const Float shift = select(new_peak == -infinity, 0, new_peak);
    const Float decay = exp(peak - shift);
    const Tile weights = own_totals * exp(own_peaks - shift);
    peak = new_peak;
    total = (total * decay) + weights.sum(0).item().as<Float>();
    sum = sum * decay + (values * weights).sum(0);
  }
  const Coords corner{batch, head, query, 0};
  store(o, corner, cast(sum * select(total == 0, 0, recip(total)), o.dtype()));
  if (log_sum_exp) {
    s.if_(s.unit_pos() == 0,
          [&] { View(*log_sum_exp)[{batch, head, query, 0}] = peak + log(total); });
  }
}

/// Whether the rows of all the heads of [batch, heads, queries, width] lie at one stride.
bool has_even_rows(const Tensor& x) {
  return x.shape(1) == 1 || x.shape(2) == 1 || x.stride(1) == x.shape(2) * x.stride(2);
}

/// Such a tensor, with the heads that share their keys joined along the rows.
Tensor in_groups(const Tensor& x, std::int64_t group) {
  const std::int64_t row_stride = x.stride(x.shape(2) == 1 ? 1 : 2);
  return x.view({x.shape(0), x.shape(1) / group, group * x.shape(2), x.shape(3)},
                {x.stride(0), group * x.stride(1), row_stride, x.stride(3)});
}

} // namespace

void launch_split(const Stream& stream, const Plan& plan, const Problem& problem,
                  std::span<const Tensor> outputs) {
  static const Kernel split{
      "attention_split", split_kernel,
      library_options({"q", "k", "v", "pages", "o", "log_sum_exp", "sequences", "scoring",
                       "cutting", "group", "tiling"})};
  static const Kernel merge{"attention_merge", merge_kernel,
                            library_options({"parts", "peaks", "totals", "slots", "o",
                                             "log_sum_exp", "width", "parts_per_step"})};
  const Target& target = stream.device().target();
  const std::int64_t group = problem.group();
  const Tensor q =
      has_even_rows(problem.q) ? problem.q : stream.empty(problem.q.dtype(), problem.q.shape());
  if (!has_even_rows(problem.q)) {
    ops::copy(stream, problem.q, q);
  }
  const auto launch = [&](const Tensor& o, const std::optional<Tensor>& logs,
                          const std::optional<Parameter<Cutting>::Argument>& cutting) {
    const std::int64_t cubes = o.shape(0) * problem.shared_heads() *
                               ceil_div(problem.group() * problem.queries(), plan.tiling.rows);
    std::optional<Parameter<Pages>::Argument> pages;
    if (problem.table) {
      pages = {*problem.table, std::max<std::int64_t>(problem.k.shape(2), 1),
               problem.k.shape(2) % run_tokens == 0, problem.options.key_scale,
               problem.options.value_scale};
    }
    // Each plane has rows of its own, so a softmax needs no barrier.
    split.launch(
        stream, target.is_cpu() ? Grid(cubes) : Grid(cubes, std::int64_t{2} * plan.tiling.rows),
        in_groups(q, group), pages ? for_gathering(problem.k) : problem.k,
        pages ? for_gathering(problem.v) : problem.v, pages, in_groups(o, group),
        logs ? std::optional(in_groups(*logs, group)) : std::nullopt, sequences_of(problem),
        scoring_of(problem, target, ScoreForm::Exact), cutting, as_index(group), plan.tiling);
  };
  const std::optional<Tensor> logs =
      outputs.size() > 1 ? std::optional(outputs[1].unsqueeze(3)) : std::nullopt;
  if (plan.parts == 1 && has_even_rows(outputs[0]) && (!logs || has_even_rows(*logs))) {
    return launch(outputs[0], logs, std::nullopt);
  }
  // With lengths, each sequence may round its share up.
  const std::int64_t count = problem.options.key_lengths ? plan.parts + problem.batch()
                                                         : std::max(plan.parts, problem.batch());
  const Tensor parts =
      stream.empty(f32, {count, problem.heads(), problem.queries(), problem.v.shape(3)});
  const Tensor peaks = stream.empty(f32, {count, problem.heads(), problem.queries(), 1});
  const Tensor totals = stream.empty_like(peaks);
  const Tensor slots = stream.empty(i32, {problem.batch(), 2});
  launch(parts, std::nullopt,
         {{as_index(problem.batch()), as_index(plan.parts), slots, in_groups(peaks, group),
           in_groups(totals, group)}});
  const std::int64_t rows = problem.batch() * problem.heads() * problem.queries();
  const bool has_few = plan.parts <= few_parts * problem.batch();
  merge.launch(stream, has_few ? Grid(rows, 32) : Grid(rows), parts.permute({1, 2, 0, 3}),
               peaks.permute({1, 2, 0, 3}), totals.permute({1, 2, 0, 3}), slots, outputs[0], logs,
               plan.tiling.value_width, has_few ? few_parts : many_parts);
}

} // namespace kiln::detail::attention

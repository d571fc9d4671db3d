// Chooses attention's routine, its tiles and its cubes.
#include "kernels/src/attention/plan.hpp"

#include "kernels/src/common/library_kernel.hpp"

#include <kiln/frontend/accumulator.hpp>

#include <fmt/format.h>

namespace kiln::detail::attention {
namespace {

/// The rows of one `mma`. More rows of `Split` take more cubes, which read the keys again from L2.
constexpr int split_rows = 16;
/// Beyond these rows, or these queries, `Blocks` wastes less.
constexpr std::int64_t most_split_rows = 64;
constexpr std::int64_t most_split_queries = 16;
/// With three stages, a multiprocessor's shared memory holds steps with this much of the keys, and
/// as much of the values, among all its cubes of `Split`.
constexpr std::int64_t split_step_bytes = 32768;
/// With fewer, the merge would take longer than the parts save.
constexpr std::int64_t least_keys_to_cut = 256;
/// The keys and values of the heads that are sorted together take this much of L2.
constexpr std::int64_t bytes_together = std::int64_t{16} << 20;

/// A step of `Blocks` costs as much as this many more keys, or with values of up to 64, the second
/// number.
constexpr std::int64_t keys_of_step = 8;
constexpr std::int64_t keys_of_narrow_step = 48;
/// Starting and storing a block of queries costs as much as so many keys, and its loads as so many
/// rows.
constexpr std::int64_t keys_of_block = 230;
constexpr std::int64_t rows_of_block = 32;

/// In a backward pass on Hopper, the words of a row that leave its units enough other registers,
/// and the shared memory for the blocks of the operands.
constexpr int most_row_words = 448;
constexpr std::int64_t most_pass_bytes = 200 << 10;
/// Below this, clearing and converting the sums of the queries' gradient takes more than one pass
/// saves.
constexpr std::int64_t least_length_of_one_pass = 8192;
/// A part of a block's queries has at least this many steps.
constexpr std::int64_t least_steps_of_part = 8;

struct Knobs {
  std::optional<std::int64_t> rows, keys, queries, stages, cubes, heads, parts;
};

Tiling widths_of(const Problem& problem) {
  return {.width = static_cast<int>(round_up(problem.q.shape(3), 16)),
          .value_width = static_cast<int>(round_up(problem.v.shape(3), 16))};
}

/// For one stage, with the copies that a product may need of the weights and the values.
std::int64_t least_shared_bytes(const Tiling& tiling, StorageType dtype) {
  return bytes_of((tiling.rows * (tiling.width + tiling.keys)) +
                      (tiling.keys * (tiling.width + (2 * tiling.value_width))),
                  dtype);
}

struct BlockShape {
  int rows;
  int keys;
};

/// The blocks whose softmax overlaps their products. A unit's registers hold two blocks of weights
/// beside its sums, and shared memory two stages.
std::vector<BlockShape> overlapped_blocks(const Problem& problem) {
  const Tiling widths = widths_of(problem);
  const int widest = std::max(widths.width, widths.value_width);
  const bool is_plain =
      problem.has_plain_scores() && !problem.has_own_mask() && !problem.is_packed();
  if (widest > 128) {
    return {{128, is_plain ? 80 : 64}};
  }
  if (!is_plain || problem.options.causal) {
    return {{128, 128}};
  }
  if (widest <= 64) { // The softmax is most of the work, and more warpgroups hide it better.
    return {{128, 128}, {128, 80}, {192, 128}, {192, 64}, {256, 80}};
  }
  if (widths.value_width == 128) {
    return {{128, 128}, {128, 112}, {128, 176}};
  }
  return {{128, 128}, {128, 112}};
}

/// In arbitrary units.
std::int64_t time_of(const Target& target, const Problem& problem, BlockShape block) {
  const std::int64_t blocks =
      problem.batch() * problem.heads() * ceil_div(problem.queries(), block.rows);
  const std::int64_t step =
      block.keys + (problem.v.shape(3) <= 64 ? keys_of_narrow_step : keys_of_step);
  return ceil_div(blocks, target.multiprocessors) * (block.rows + rows_of_block) *
         ((ceil_div(problem.keys(), block.keys) * step) + keys_of_block);
}

bool overlaps(const Target& target, const Problem& problem) {
  return target.has(Feature::Warpgroups) && problem.q.dtype() != f32;
}

Tiling tiling_for_blocks(const Target& target, const Problem& problem) {
  const StorageType dtype = problem.q.dtype();
  Tiling tiling = widths_of(problem);
  const bool is_wide = std::max(tiling.width, tiling.value_width) > 128;
  tiling.stages = 2;
  if (target.is_cpu()) {
    tiling.rows = tiling.keys = 64;
    return tiling;
  }
  tiling.overlaps = overlaps(target, problem);
  if (tiling.overlaps) {
    const BlockShape best =
        std::ranges::min(overlapped_blocks(problem), {},
                         std::bind_front(time_of, std::cref(target), std::cref(problem)));
    tiling.rows = best.rows;
    tiling.keys = best.keys;
    return tiling;
  }
  tiling.rows = has_tensor_cores(target, dtype) && !is_wide ? 128 : 64;
  tiling.keys = has_tensor_cores(target, dtype) ? 64 : 32;
  while (least_shared_bytes(tiling, dtype) > target.max_shared_bytes * 7 / 8) {
    (tiling.rows > tiling.keys ? tiling.rows : tiling.keys) /= 2;
  }
  return tiling;
}

/// Shares the blocks of so many heads of each sequence among the cubes.
Plan scheduled(const Target& target, const Problem& problem, const Knobs& knobs,
               const Tiling& tiling, std::int64_t heads) {
  Plan plan{Routine::Blocks, tiling};
  const ops::AttentionOptions& options = problem.options;
  const std::int64_t seen = std::min(problem.keys(), options.window.value_or(problem.keys()));
  const bool is_triangle = options.causal && seen == problem.keys();
  const bool is_unknown =
      problem.has_own_mask() || options.key_lengths || options.query_lengths || problem.is_packed();
  // A cube that stays fetches its next block while it stores the last. But only the GPU can even
  // out work that the host does not know, by starting each cube where there is room.
  const bool stays = plan.tiling.overlaps && !is_unknown;
  plan.cubes = knobs.cubes.value_or(stays ? target.multiprocessors : largest_knob);
  const std::int64_t all_heads = problem.batch() * heads;
  if (knobs.heads || (!is_triangle && !is_unknown)) {
    plan.heads_together = knobs.heads.value_or(1);
  } else if (plan.cubes < largest_knob) {
    // Pairs keep a head's keys in L2, but their last round may leave cubes idle.
    const std::int64_t pairs =
        ceil_div(all_heads * ceil_div(problem.queries(), plan.tiling.rows), 2);
    plan.heads_together = round_up(pairs, plan.cubes) * 8 <= pairs * 9 ? 0 : all_heads;
  } else {
    const std::int64_t head_bytes =
        bytes_of(problem.keys() * (problem.k.shape(3) + problem.v.shape(3)), problem.k.dtype());
    plan.heads_together = std::max<std::int64_t>(bytes_together / (head_bytes + 1), 1) *
                          (heads / std::max<std::int64_t>(problem.shared_heads(), 1));
  }
  return plan;
}

Plan plan_blocks(const Target& target, const Problem& problem, const Knobs& knobs) {
  return scheduled(target, problem, knobs, tiling_for_blocks(target, problem), problem.heads());
}

Plan plan_split(const Target& target, const Problem& problem, const Knobs& knobs) {
  Plan plan{Routine::Split, widths_of(problem)};
  Tiling& tiling = plan.tiling;
  const bool has_lengths = problem.options.key_lengths.has_value();
  // TMA needs a warpgroup, and corners that no plane has to work out together.
  const bool has_tma = overlaps(target, problem) && !has_lengths;
  constexpr std::int64_t planes = 4; // Cubes of a single plane hide each other's waits.
  tiling.rows = static_cast<int>(knobs.rows.value_or(has_tma ? most_split_rows : split_rows));
  tiling.stages = 3;

  const std::int64_t cubes_of_part =
      problem.shared_heads() * ceil_div(problem.group() * problem.queries(), tiling.rows);
  const std::int64_t room =
      target.multiprocessors * (has_tma ? 1 : planes) / std::max<std::int64_t>(cubes_of_part, 1);
  // Lengths on the device may differ widely, so a long one is cut even in a large batch.
  const bool is_cut =
      problem.keys() >= least_keys_to_cut && (has_lengths || room >= 2 * problem.batch());
  plan.parts = knobs.parts.value_or(is_cut ? std::max(room, problem.batch()) : 1);

  // With several waves, one cube starts while its neighbour works.
  const std::int64_t with_tma = plan.parts > 1 ? 1 : 2;
  const std::int64_t step_bytes = split_step_bytes / (has_tma ? with_tma : planes);
  const std::int64_t row_bytes =
      bytes_of(std::max(tiling.width, tiling.value_width), problem.q.dtype());
  tiling.keys = static_cast<int>(
      std::clamp<std::int64_t>(power_below(step_bytes / row_bytes), 16, has_tma ? 128 : 64));
  return plan;
}

/// `step` is the knob for the tiling's `keys`.
void force_tiling(Tiling& tiling, const Knobs& knobs, const std::optional<std::int64_t>& step,
                  std::string_view strategy) {
  for (const auto& [knob, field] : {std::pair(knobs.rows, &tiling.rows), {step, &tiling.keys}}) {
    if (knob && (*knob % 16 != 0 || *knob > 256)) {
      refuse_strategy(strategy, "this attention", "a block's sides are multiples of 16, up to 256");
    }
    *field = static_cast<int>(knob.value_or(*field));
  }
  tiling.stages = static_cast<int>(knobs.stages.value_or(tiling.stages));
}

Tiling tiling_for_pass(const Target& target, const Problem& problem, std::span<const Pass> all,
                       const Pass& pass) {
  Tiling tiling = widths_of(problem);
  tiling.stages = 2;
  tiling.overlaps = overlaps(target, problem);
  tiling.rows = tiling.overlaps ? 128 : 64;
  const int widths = tiling.width + tiling.value_width;
  // The values' gradient alone needs no dP.
  const bool has_dp = pass.gives_k || !pass.gives_v;
  const int held = has_dp ? widths : tiling.width;
  if (!tiling.overlaps) {
    tiling.keys = target.is_cpu() ? 64 : 32;
    while (!target.is_cpu() && tiling.rows > 16 &&
           bytes_of((tiling.rows * (held + (3 * tiling.keys))) + (tiling.keys * widths),
                    problem.q.dtype()) > target.max_shared_bytes * 7 / 8) {
      (tiling.rows > tiling.keys ? tiling.rows : tiling.keys) /= 2;
    }
    return tiling;
  }
  // Each of a unit's two rows has its sums, products, dP and packed factors in registers.
  const int sums = (pass.gives_v ? tiling.value_width : 0) + (has_dp ? tiling.width : 0);
  const auto fits = [&](int step) {
    return sums + (step * (has_dp ? 5 : 3) / 2) <= most_row_words &&
           bytes_of((tiling.rows * held) + (tiling.stages * step * widths), problem.q.dtype()) <=
               most_pass_bytes;
  };
  for (tiling.keys = 128; !fits(tiling.keys);) {
    tiling.keys /= 2;
  }
  // Two sums would spill beside the longest step. A lone pass multiplies whole warpgroups' rows of
  // queries.
  if (pass.gives_k && pass.gives_v) {
    tiling.keys = std::min(tiling.keys, all.size() == 1 ? 64 : 96);
  }
  return tiling;
}

/// Whether the pass over the keys can add up the queries' gradient too.
bool allows_one_pass(const Target& target, const Problem& problem) {
  const ops::AttentionOptions& options = problem.options;
  const Tiling widths = widths_of(problem);
  // Two warpgroups must be able to halve a block of that gradient, and no key may lie outside its
  // sequence.
  const bool is_even = std::max(widths.width, widths.value_width) <= 64 ||
                       (widths.width == 128 && widths.value_width <= 128);
  return options.unordered && overlaps(target, problem) && is_even && problem.has_plain_scores() &&
         !options.query_lengths && !options.key_lengths && !problem.is_packed();
}

} // namespace

Plan plan_attention(const Target& target, const Problem& problem, std::string_view strategy) {
  Knobs knobs;
  const std::optional<std::size_t> forced =
      parse_strategy("attention", strategy, {"blocks", "split"},
                     {{"rows", &knobs.rows},
                      {"keys", &knobs.keys},
                      {"stages", &knobs.stages},
                      {"cubes", &knobs.cubes},
                      {"heads", &knobs.heads},
                      {"parts", &knobs.parts}});
  const bool has_few_queries = problem.queries() <= most_split_queries &&
                               problem.queries() * problem.group() <= most_split_rows;
  const bool splits =
      forced ? *forced == 1 : problem.table || (has_few_queries && !problem.is_packed());
  const auto require = [&](bool holds, std::string_view reason) {
    if (!holds) {
      refuse_strategy(strategy, "this attention", reason);
    }
  };
  require(splits || !problem.table, "only split reads pages");
  require(!splits || !problem.is_packed(), "only blocks takes packed sequences");
  require(splits ? !knobs.cubes && !knobs.heads : !knobs.parts,
          "cubes and heads are knobs of blocks, and parts of split");
  Plan plan = (splits ? plan_split : plan_blocks)(target, problem, knobs);
  force_tiling(plan.tiling, knobs, knobs.keys, strategy);
  return plan;
}

std::string describe_plan(const Plan& plan) {
  const Tiling& tiling = plan.tiling;
  const std::string tiles =
      fmt::format("rows={},keys={},stages={}", tiling.rows, tiling.keys, tiling.stages);
  if (plan.routine == Routine::Split) {
    return fmt::format("split,{},parts={}", tiles, plan.parts);
  }
  return fmt::format(
      "blocks,{}{}{}", tiles, plan.cubes < largest_knob ? fmt::format(",cubes={}", plan.cubes) : "",
      plan.heads_together > 0 ? fmt::format(",heads={}", plan.heads_together) : ", in pairs");
}

std::vector<std::string> menu_of(const Target& target, const Problem& problem) {
  if (problem.forward) {
    std::vector<std::string> both{"blocks,parts=1", "blocks,parts=2"};
    if (allows_one_pass(target, problem)) {
      both.insert(both.end(), {"one_pass,parts=1", "one_pass,parts=2"});
    }
    return both;
  }
  std::vector<std::string> strategies;
  if (!problem.is_packed()) {
    strategies = {"split,parts=1", "split,parts=2",
                  fmt::format("split,parts={}", 8 * problem.batch())};
  }
  if (!problem.table && !overlaps(target, problem)) {
    strategies.emplace_back("blocks");
  } else if (!problem.table) {
    for (const auto [rows, keys] : overlapped_blocks(problem)) {
      strategies.push_back(fmt::format("blocks,rows={},keys={}", rows, keys));
    }
  }
  return strategies;
}

std::vector<Pass> plan_gradients(const Target& target, const Problem& problem,
                                 std::string_view strategy) {
  Knobs knobs;
  const std::optional<std::size_t> forced =
      parse_strategy("attention_backward", strategy, {"blocks", "one_pass"},
                     {{"rows", &knobs.rows},
                      {"keys", &knobs.keys},
                      {"queries", &knobs.queries},
                      {"stages", &knobs.stages},
                      {"cubes", &knobs.cubes},
                      {"heads", &knobs.heads},
                      {"parts", &knobs.parts}});
  std::vector<Pass> passes{{}, {.gives_k = true, .gives_v = true}};
  if (forced == 1 && !allows_one_pass(target, problem)) {
    refuse_strategy(strategy, "this attention",
                    "one_pass needs unordered, sm_90a, plain scores of 16 bits, no lengths, and "
                    "widths of up to 64 or of 128");
  }
  const bool gains = problem.q.shape(3) > 64 &&
                     std::min(problem.queries(), problem.keys()) >= least_length_of_one_pass;
  if (forced ? *forced == 1 : gains && allows_one_pass(target, problem)) {
    passes.erase(passes.begin());
  } else if (!target.is_cpu() && problem.q.shape(3) + problem.v.shape(3) > 256) { // Too many sums.
    passes = {{}, {.gives_k = true}, {.gives_v = true}};
  }
  const Problem turned = problem.transposed();
  for (Pass& pass : passes) {
    const bool is_over_keys = pass.gives_k || pass.gives_v;
    Tiling tiling = tiling_for_pass(target, problem, passes, pass);
    force_tiling(tiling, knobs, is_over_keys ? knobs.queries : knobs.keys, strategy);
    // Not even the operands' smallest blocks fit.
    if (bytes_of((32 * std::int64_t{tiling.width + tiling.value_width}) + 1024, problem.q.dtype()) >
        target.max_shared_bytes) {
      throw Error(ErrorKind::InvalidArgument,
                  fmt::format("attention_backward of {} with widths of {} and {} needs more shared "
                              "memory than {} has; use 16 bits",
                              name_of(problem.q.dtype()), problem.q.shape(3), problem.v.shape(3),
                              target.name()));
    }
    if (!is_over_keys) {
      pass.plan = scheduled(target, problem, knobs, tiling, problem.heads());
      continue;
    }
    const std::int64_t blocks = std::max<std::int64_t>(
        problem.batch() * problem.shared_heads() * ceil_div(problem.keys(), tiling.rows), 1);
    const std::int64_t steps = ceil_div(problem.queries(), tiling.keys);
    const std::int64_t useful = std::min(steps, steps * problem.group() / least_steps_of_part);
    const std::int64_t room =
        std::int64_t{target.multiprocessors} * (problem.options.causal ? 2 : 1) / blocks;
    const std::int64_t parts =
        knobs.parts.value_or(std::max<std::int64_t>(std::min(room, useful), 1));
    pass.plan = scheduled(target, turned, knobs, tiling, problem.shared_heads() * parts);
    pass.plan.parts = parts;
  }
  return passes;
}

std::string describe_passes(std::span<const Pass> passes) {
  std::vector<std::string> texts;
  for (const auto& [plan, gives_k, gives_v] : passes) {
    texts.push_back(
        fmt::format("d{}{}{} by {}x{}{}", passes.size() == 1 || (!gives_k && !gives_v) ? "Q" : "",
                    gives_k ? "K" : "", gives_v ? "V" : "", plan.tiling.rows, plan.tiling.keys,
                    plan.parts > 1 ? fmt::format(" in {} parts", plan.parts) : ""));
  }
  return fmt::format("{}: {}", passes.size() == 1 ? "one_pass" : "blocks", fmt::join(texts, ", "));
}

Tensor for_gathering(const Tensor& x) {
  return x.vectorized(std::min(widest_vector(x), static_cast<int>(16 / size_of(x.dtype()))));
}

} // namespace kiln::detail::attention

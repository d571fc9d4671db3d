// Chooses among the tiles of a routine with TMA, by a model of their time.
#include "kernels/src/matmul/planning.hpp"

#include <kiln/frontend/tile_sum.hpp>

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <numeric>

namespace kiln::detail::matmul {
namespace {

/// With fewer steps in each split, filling the ring and writing the sums take longer than the
/// products.
constexpr int least_split_steps = 3;
/// More hide no further latency.
constexpr int most_stages = 8;
/// The scratch for splits, for each multiprocessor.
constexpr std::int64_t most_partial_bytes = 256 << 10;
/// The kernels for one shape of b, over all m up to 4,096. One of them adds splits, and without
/// wgmma, three are those of `thin`.
constexpr std::size_t most_kernels_for_weights = 12;

/// One kernel of a menu.
struct MenuRow {
  int m;
  int n;
  bool is_split = false;
  int cluster = 1;

  /// With what the knobs force of it.
  [[nodiscard]] MenuRow with(const Knobs& knobs) const {
    return {static_cast<int>(knobs.m.value_or(m)), static_cast<int>(knobs.n.value_or(n)), is_split,
            static_cast<int>(knobs.cluster.value_or(cluster))};
  }
};

constexpr bool with_splits = true;
constexpr MenuRow in_pairs(int m, int n) { return {.m = m, .n = n, .cluster = 2}; }
// clang-format off
constexpr auto wgmma_menu = std::to_array<MenuRow>({
    {64, 16}, {64, 32}, {64, 48}, {64, 64}, {64, 80}, {64, 96}, {64, 128}, {64, 192}, {64, 256},
    {128, 16}, {128, 32}, {128, 64}, {128, 96}, {128, 128}, {128, 160}, {128, 192}, {128, 224},
    {128, 256}, {192, 64}, {192, 128}, {192, 160}, {192, 192},
    {256, 16}, {256, 32}, {256, 64}, {256, 128}, {256, 160},
    {96, 128}, {160, 128}, {176, 128}, {208, 128}, {112, 256}, {144, 256}, {160, 256},
    in_pairs(256, 32), in_pairs(256, 64), in_pairs(256, 128),
    {64, 16, with_splits}, {64, 32, with_splits}, {64, 64, with_splits}, {64, 128, with_splits},
    {128, 128, with_splits}, {192, 128, with_splits}, {256, 128, with_splits}});
constexpr auto f64_menu = std::to_array<MenuRow>({
    {16, 128}, {64, 64}, {128, 16}, {128, 64}, {128, 96}, {128, 128},
    {16, 128, with_splits}, {64, 64, with_splits}, {128, 96, with_splits}, {128, 128, with_splits}});
constexpr auto f32_menu = std::to_array<MenuRow>({
    {16, 256}, {32, 256}, {64, 64}, {64, 128}, {96, 256}, {128, 128}, {128, 192}, {128, 256},
    {256, 16}, {256, 32}, {256, 64}, {256, 96},
    {16, 128, with_splits}, {16, 256, with_splits}, {32, 128, with_splits},
    {32, 256, with_splits}, {64, 128, with_splits},
    {96, 256, with_splits}, {128, 128, with_splits}, {128, 256, with_splits}});
// clang-format on

std::span<const MenuRow> menu_of(Routine routine) {
  if (routine == Routine::Wgmma) {
    return wgmma_menu;
  }
  return routine == Routine::TmaMma ? std::span<const MenuRow>(f64_menu) : f32_menu;
}

struct Candidate {
  Tiling tiling;
  bool is_split;
};

struct TimedPlan {
  Plan plan;
  double cycles = std::numeric_limits<double>::infinity();
};

class TmaPlanner {
public:
  TmaPlanner(const Planning& planning, Routine routine, const BoxFeeds& feeds)
      : planning_(planning), knobs_(planning.knobs), routine_(routine), feeds_(feeds) {}

  [[nodiscard]] Plan plan() const {
    const bool has_weights = !feeds_.depth && planning_.extents.batches == 1;
    const std::vector<Candidate> usual =
        has_weights ? shortlist() : candidates({}, planning_.extents.k);
    const std::vector<Candidate> own =
        knobs_.are_free() ? usual : candidates(knobs_, planning_.extents.k);
    if (own.empty()) {
      planning_.refuse_for(obstacle_to(tiling_of(MenuRow{64, 64}.with(knobs_), 1)));
    }
    if (knobs_.rows || knobs_.columns) {
      const Side side = knobs_.rows ? Side::Left : Side::Right;
      const std::int64_t at = knobs_.rows.value_or(knobs_.columns.value_or(0));
      planning_.require(!(knobs_.rows && knobs_.columns) && at % TileSum::block_rows == 0 &&
                            at < extent_along(side),
                        "it takes rows or columns, a multiple of 16 that leaves some over");
      return with_cut(own, usual, side, at).plan;
    }
    TimedPlan best = fastest(own, planning_.extents, knobs_);
    if (has_weights && knobs_.are_free()) {
      for (const Candidate& head : own) {
        for (const Side side : {Side::Left, Side::Right}) {
          if (const std::int64_t at = end_of_full_waves(head, side); at > 0) {
            const TimedPlan cut = with_cut({&head, 1}, usual, side, at);
            best = cut.cycles < best.cycles ? cut : best;
          }
        }
      }
    }
    return best.plan;
  }

  [[nodiscard]] std::vector<Plan> menu() const {
    std::vector<Plan> plans;
    for (const std::int64_t k : {std::int64_t{1}, longest_mapped_axis}) {
      for (const Candidate& each : candidates({}, k)) {
        if (k == 1 || each.tiling.k != tiling_of({each.tiling.m, each.tiling.n}, 1).k) {
          plans.push_back(plan_of(each.tiling, each.is_split ? 2 : 1, {}));
        }
      }
    }
    return plans;
  }

private:
  [[nodiscard]] std::int64_t extent_along(Side side) const {
    return side == Side::Left ? planning_.extents.m : planning_.extents.n;
  }

  /// The tile's other constants, for a product with this k.
  [[nodiscard]] Tiling tiling_of(const MenuRow& row, std::int64_t k) const {
    const int area = row.m * row.n;
    const int line = line_elements(planning_.dtype);
    Tiling tiling{.m = row.m, .n = row.n, .has_tma = true, .cluster = row.cluster};
    // Each step has a cost of its own, which a small tile and f64 spread over two lines.
    bool is_deep = false;
    if (routine_ == Routine::Wgmma) {
      tiling.instruction = DotInstruction::Wgmma;
      const int banded = tiling.is_swapped() ? row.n : row.m;
      tiling.units = warpgroup_size * (banded == 256 ? 2 : std::max(banded / 64, 1));
      is_deep = row.m + row.n <= 128 && k >= std::int64_t{8} * line;
    } else {
      const bool is_f64 = routine_ == Routine::TmaMma;
      tiling.instruction = is_f64 ? DotInstruction::Mma : DotInstruction::Fma;
      tiling.cubes = area <= (is_f64 ? 64 * 64 : 64 * 128) ? 2 : 1;
      tiling.units = 2 * warpgroup_size / tiling.cubes;
      is_deep = is_f64 && row.m + row.n <= 128 * (3 - tiling.cubes);
    }
    tiling.k = feeds_.depth.value_or(is_deep ? 2 * line : line);
    return tiling;
  }

  /// The reason why the kernel cannot have this tile, or nothing.
  [[nodiscard]] std::string_view obstacle_to(const Tiling& tiling) const {
    if (tiling.is_swapped() &&
        (tiling.n % 64 != 0 || !planning_.destination.takes_transposed_sums())) {
      return "an m that is no multiple of 64 needs an n that is one, aligned rows of 16-bit "
             "results, "
             "and no operand of the result's shape";
    }
    return fits_registers(tiling, planning_.dtype)
               ? ""
               : "the sums of that tile do not fit in registers";
  }

  /// The menu's rows, with what the knobs force of them, but none that is twice as wide as needed.
  [[nodiscard]] std::vector<Candidate> candidates(const Knobs& knobs, std::int64_t k) const {
    const std::int64_t n = planning_.extents.n;
    std::vector<Candidate> all;
    for (const MenuRow& row : menu_of(routine_)) {
      const Tiling tiling = tiling_of(row.with(knobs), k);
      // A convolution's weights stay in L2, so a cluster gains it nothing.
      if (obstacle_to(tiling).empty() && (!feeds_.depth || row.cluster == 1) &&
          (knobs.n || row.n < 2 * n ||
           row.n <= (routine_ == Routine::Wgmma && !tiling.is_swapped() ? 32 : 64))) {
        all.push_back({tiling, row.is_split});
      }
    }
    return all;
  }

  /// The numbers of splits that are worth comparing: those that fill one wave, or two.
  [[nodiscard]] llvm::SmallVector<std::int64_t, 2>
  splits_to_try(const Candidate& candidate, const Extents& extents, const Knobs& knobs) const {
    const Tiling& tiling = candidate.tiling;
    const std::int64_t steps = ceil_div(extents.k, tiling.k);
    if (knobs.splits || !candidate.is_split) {
      return {even_splits(steps, knobs.splits.value_or(1))};
    }
    const std::int64_t tiles =
        std::max<std::int64_t>(tile_count(extents, tiling) * tiling.cluster, 1);
    const auto bytes =
        static_cast<std::int64_t>(size_of(sum_dtype(planning_.dtype))) * tiling.m * tiling.n;
    llvm::SmallVector<std::int64_t, 2> counts;
    for (const std::int64_t waves : {tiling.cubes, 2 * tiling.cubes}) {
      const std::int64_t splits =
          std::min(waves * planning_.target.multiprocessors / tiles, steps / least_split_steps);
      if (splits > 1 && waves * bytes <= most_partial_bytes) {
        counts.push_back(even_splits(steps, splits));
      }
    }
    return counts;
  }

  /// The cycles and the splits of a candidate at its best.
  [[nodiscard]] std::pair<double, std::int64_t>
  time_of(const Candidate& candidate, const Extents& extents, const Knobs& knobs) const {
    std::pair<double, std::int64_t> best{std::numeric_limits<double>::infinity(), 1};
    for (const std::int64_t splits : splits_to_try(candidate, extents, knobs)) {
      best = std::min(
          best, {modelled_cycles(planning_, feeds_, extents, candidate.tiling, splits), splits});
    }
    return best;
  }

  [[nodiscard]] TimedPlan fastest(std::span<const Candidate> among, Extents extents,
                                  const Knobs& knobs) const {
    extents.m = std::max<std::int64_t>(extents.m, 1);
    extents.n = std::max<std::int64_t>(extents.n, 1);
    const Candidate* best = &among.front();
    std::pair<double, std::int64_t> least{std::numeric_limits<double>::infinity(), 1};
    for (const Candidate& candidate : among) {
      if (const auto time = time_of(candidate, extents, knobs); time < least) {
        least = time;
        best = &candidate;
      }
    }
    return {plan_of(best->tiling, least.second, knobs), least.first};
  }

  /// The few candidates that serve this n and k best, over a range of m. Each is the one that
  /// gains most beside those before it. A longer product may take any.
  [[nodiscard]] std::vector<Candidate> shortlist() const {
    constexpr std::int64_t longest_m = 4096;
    std::vector<Candidate> rest = candidates({}, planning_.extents.k);
    if (planning_.extents.m > longest_m || planning_.extents.n == 0) {
      return rest;
    }
    // The logarithm of each one's time, at values of m that lie about a sixth apart.
    std::vector<std::vector<double>> times(rest.size());
    for (Extents probe{1, 4, planning_.extents.n, planning_.extents.k}; probe.m <= longest_m;
         probe.m += std::max<std::int64_t>(probe.m / 6, 8)) {
      for (const auto [candidate, own] : llvm::zip(rest, times)) {
        own.push_back(std::log(std::min(time_of(candidate, probe, {}).first, 1e30)));
      }
    }
    std::vector<Candidate> chosen;
    const std::size_t others = routine_ == Routine::Wgmma ? 1 : 4;
    while (!rest.empty() && chosen.size() + others < most_kernels_for_weights) {
      const auto total = [](const std::vector<double>& own) {
        return std::reduce(own.begin(), own.end());
      };
      const auto best = std::ranges::min_element(times, {}, total) - times.begin();
      const std::vector<double> reached = times[best];
      chosen.push_back(rest[best]);
      rest.erase(rest.begin() + best);
      times.erase(times.begin() + best);
      for (std::vector<double>& own : times) {
        std::ranges::transform(own, reached, own.begin(), std::ranges::min);
      }
    }
    return chosen;
  }

  /// The most rows or columns whose tiles fit the full waves, or 0 if there is nothing to cut.
  [[nodiscard]] std::int64_t end_of_full_waves(const Candidate& head, Side side) const {
    const Tiling& tiling = head.tiling;
    const int height = tiling.m * tiling.cluster;
    const std::int64_t clusters = std::max(planning_.target.multiprocessors / tiling.cluster, 1);
    const std::int64_t full = tile_count(planning_.extents, tiling) / clusters * clusters;
    if (head.is_split || full == 0) {
      return 0;
    }
    const std::int64_t at = side == Side::Left
                                ? full / ceil_div(planning_.extents.n, tiling.n) * height
                                : full / ceil_div(planning_.extents.m, height) * tiling.n;
    return at < extent_along(side) ? at : 0;
  }

  [[nodiscard]] TimedPlan with_cut(std::span<const Candidate> heads,
                                   std::span<const Candidate> rests, Side side,
                                   std::int64_t at) const {
    Extents first = planning_.extents;
    Extents second = planning_.extents;
    (side == Side::Left ? first.m : first.n) = at;
    (side == Side::Left ? second.m : second.n) -= at;
    TimedPlan head = fastest(heads, first, knobs_);
    const TimedPlan rest = fastest(rests, second, {});
    head.plan.cut = {side, at, std::make_shared<const Plan>(rest.plan)};
    head.cycles += rest.cycles;
    return head;
  }

  /// Beside the stages lie the mbarriers, the bias and, if there is room, each plane's two boxes of
  /// the result.
  [[nodiscard]] Plan plan_of(const Tiling& tiling, std::int64_t splits, const Knobs& knobs) const {
    constexpr std::int64_t reserved_bytes = 1024;
    const std::int64_t others = reserved_bytes +
                                (knobs.stages ? 0
                                              : std::int64_t{tiling.units} * line_step_bytes /
                                                    (tiling.is_swapped() ? 2 : 1)) +
                                (splits == 1 ? planning_.destination.staged_bytes(tiling.n) : 0);
    const std::int64_t own =
        ((planning_.target.max_shared_bytes + reserved_bytes) / tiling.cubes) - reserved_bytes;
    Plan plan{routine_, tiling, feeds_.a, feeds_.b, splits};
    planning_.fit_stages(plan.tiling, knobs.stages, own - others, most_stages);
    return plan;
  }

  const Planning& planning_;
  const Knobs& knobs_;
  Routine routine_;
  const BoxFeeds& feeds_;
};

} // namespace

Plan plan_with_tma(const Planning& planning, Routine routine, const BoxFeeds& feeds) {
  planning.refuse_for(planning.obstacle_to(routine));
  planning.require(!planning.constraints.lanes, "it loads by TMA, so it takes no vector size");
  const Knobs& knobs = planning.knobs;
  if (routine == Routine::Wgmma) {
    static_cast<void>(planning.pick(knobs.cluster, "cluster", 0, {1, 2}));
  } else {
    planning.require(knobs.cluster.value_or(1) == 1, "only wgmma has clusters");
  }
  static_cast<void>(planning.tile_extent(knobs.m, "m", 0));
  static_cast<void>(planning.tile_extent(knobs.n, "n", 0));
  return TmaPlanner(planning, routine, feeds).plan();
}

std::vector<Plan> menu_with_tma(const Planning& planning, Routine routine, const BoxFeeds& feeds) {
  return TmaPlanner(planning, routine, feeds).menu();
}

} // namespace kiln::detail::matmul

// Chooses between a team for each row and a cube for each tile, and sizes the tiles.
#include "kernels/src/scan/scan_plan.hpp"

#include "kernels/src/common/cascade.hpp"
#include "kernels/src/common/precision.hpp"
#include "kernels/src/common/statistics.hpp"
#include "kernels/src/rows/menu.hpp"
#include "kernels/src/scan/totals_tree.hpp"

#include <kiln/runtime/layout.hpp>

#include <fmt/core.h>

namespace kiln::detail::scan {
namespace {

using rows::usual_cube_units;

/// A tile's way through the tree takes about as long as a team needs for this many tiles.
constexpr std::int64_t most_serial_tiles = 4;
/// With this many teams' units for each multiprocessor, the rows alone keep memory busy.
constexpr std::int64_t serial_units = 1024;
/// Along memory, a busy tree of f32 has large cubes with short batches. ptxas cannot see that
/// shared memory limits the cubes, and would save registers by putting a longer batch's loads in
/// sequence.
constexpr std::int64_t large_tree_units = 512;
constexpr std::int64_t short_batch_bytes = 64;
/// Tiles grow only once each multiprocessor has this many.
constexpr std::int64_t spread_cubes = 2;
/// A wide team has few members in a plane, so its tree has many levels. In rows this long, those
/// cost more than short accesses do.
constexpr std::int64_t tall_tree_length = std::int64_t{1} << 18;
constexpr std::int64_t widest_in_a_tall_tree = 4;
/// A general kernel's tile then takes up to 32 KiB of shared memory, which every GPU has.
constexpr int general_stages = 2;
/// Besides one for each stage, a plane posts a sum from the tree. With twins, that is a pair, and a
/// tile of huge elements posts two more pairs.
constexpr std::int64_t twinned_plane_sums = 6;
/// With up to this many cubes on a multiprocessor, the loss of one shows.
constexpr std::int64_t few_cubes = 4;
/// This many units have 80 registers each, which any tree can do with.
constexpr std::int64_t roomy_units = 768;
/// The input is at least this many times the size of the tree.
constexpr std::int64_t input_per_scratch = 60;

/// On a CPU, a shorter part of a row does not pay for a second launch.
constexpr std::int64_t least_split_positions = 1 << 14;
/// Each split adds up the totals of all those before it.
constexpr std::int64_t most_splits = 1024;

/// Integers of either sign add up in u64, which wraps as NumPy's sums do.
StorageType accumulator_of(const rows::RowProblem& problem) {
  const StorageType total = total_dtype(problem.x.dtype(), problem.y.dtype());
  return kind_of(total) == Kind::Float ? total : u64;
}

class ScanPlanner {
public:
  ScanPlanner(const Target& target, const rows::RowProblem& problem, std::string_view strategy,
              const rows::MenuRow& row)
      : target_(target), problem_(problem), strategy_(strategy), actual_(row.actual),
        layout_(row.sized), accumulator_(accumulator_of(problem)), forced_(row.forced) {
    routine_ = parse_strategy("cumsum", strategy, {"serial", "tree"},
                              {{"units", &forced_.units},
                               {"vectors", &forced_.vectors},
                               {"width", &forced_.width},
                               {"stages", &stages_},
                               {"cubes", &splits_}});
    if (row.is_split) {
      routine_ = *row.is_split ? tree_routine : serial_routine;
      stages_ = *row.is_split ? general_stages : stages_;
      residency_ = accumulator_ == f32 ? row.lean_residency : 0;
    }
    if (const auto reason = misfit_of(forced_, layout_, target)) {
      refuse(*reason);
    }
    // A tree polls, which on a CPU costs more than a second launch.
    if (target.is_cpu() && !routine_ && !stages_) {
      routine_ = serial_routine;
      forced_.vectors = forced_.vectors.value_or(1);
      suit_to_cpu(forced_, layout_, stored());
    }
  }

  [[nodiscard]] ScanPlan plan() const {
    const bool is_serial = routine_ ? *routine_ == serial_routine : suits_serial();
    const ScanPlan plan = is_serial ? plan_serial() : plan_tree();
    if (plan.grid.cubes().x > target_.max_cubes.x) {
      refuse(fmt::format("it needs {} cubes, and the limit is {}", plan.grid.cubes().x,
                         target_.max_cubes.x));
    }
    return plan;
  }

private:
  static constexpr std::size_t serial_routine = 0;
  static constexpr std::size_t tree_routine = 1;

  [[noreturn]] void refuse(std::string_view reason) const {
    refuse_strategy(strategy_, describe(problem_.x), reason);
  }

  [[nodiscard]] std::int64_t usual_vectors() const {
    return rows::usual_vectors(layout_, accumulator_, target_);
  }

  /// The tiling that the knobs force, and otherwise the nearest to these sizes.
  [[nodiscard]] rows::Tiling tiling_near(std::int64_t cube_units, std::int64_t wanted_width,
                                         std::int64_t wanted_vectors,
                                         std::int64_t least_units) const {
    const std::int64_t width = forced_.width.value_or(
        std::min(wanted_width, target_.max_units_per_cube / forced_.units.value_or(1)));
    const std::int64_t most = forced_.vectors.value_or(wanted_vectors);
    const std::int64_t enough = std::min(units_for(layout_, stored(), most), cube_units / width);
    const std::int64_t units = forced_.units.value_or(std::max(enough, least_units / width));
    const std::int64_t vectors = std::min(most, ceil_div(layout_.positions, units));
    if (vectors > most_vectors(layout_, accumulator_, units * width)) {
      refuse(fmt::format("a unit has no registers for {} vectors", vectors));
    }
    return {.direction = layout_.direction,
            .units = static_cast<int>(units),
            .width = static_cast<int>(width),
            .vectors = static_cast<int>(vectors)};
  }

  [[nodiscard]] rows::Tiling serial_tiling() const {
    return tiling_near(usual_cube_units, usual_width(layout_, stored()), usual_vectors(), 1);
  }

  /// A node of the tree has a child for each of a team's members in one plane.
  [[nodiscard]] bool can_grow_tree(const rows::Tiling& tiling) const {
    return tiling.units * tiling.width >= target_.plane_size && tiling.width < target_.plane_size;
  }

  [[nodiscard]] bool suits_serial() const {
    if (stages_ || splits_) {
      return !stages_;
    }
    const rows::Tiling tiling = serial_tiling();
    return actual_.count * tiling.units >= target_.multiprocessors * serial_units ||
           tiles_of(layout_, tiling) <= most_serial_tiles ||
           ((forced_.units || forced_.width) && !can_grow_tree(tiling));
  }

  [[nodiscard]] ScanPlan plan_serial() const {
    if (stages_) {
      refuse("only a tree has stages");
    }
    rows::Tiling tiling = serial_tiling();
    tiling.levels = accumulator_ == u64 ? 1 : cascade_levels(tiles_of(layout_, tiling));
    // Planes that meet at barriers must take the same branches, so they must have the same rows.
    const std::int64_t team_units = std::int64_t{tiling.units} * tiling.width;
    // On a CPU, a plane with no row takes as long as one with a row.
    const std::int64_t least_units = target_.is_cpu() ? target_.plane_size : rows::least_cube_units;
    const std::int64_t cube_units = team_units > target_.plane_size ? team_units : least_units;
    const std::int64_t groups = ceil_div(actual_.count, cube_units / tiling.units);
    const std::int64_t for_threads =
        std::min(target_.multiprocessors / std::max<std::int64_t>(groups, 1),
                 actual_.positions / least_split_positions);
    const std::int64_t splits = std::clamp<std::int64_t>(
        splits_.value_or(target_.is_cpu() ? for_threads : 1), 1,
        std::clamp<std::int64_t>(tiles_of(actual_, tiling), 1, most_splits));
    return {actual_, tiling, accumulator_, groups, std::nullopt, {groups * splits, cube_units},
            splits};
  }

  /// A narrower tile is longer, so it has fewer totals for its size.
  [[nodiscard]] ScanPlan plan_tree() const {
    if (splits_) {
      refuse("only serial takes cubes");
    }
    const std::int64_t widest =
        layout_.positions >= tall_tree_length ? widest_in_a_tall_tree : target_.plane_size / 2;
    const auto input = problem_.x.size() * static_cast<std::int64_t>(size_of(stored()));
    for (std::int64_t width = std::min(usual_width(layout_, stored()), widest);; width /= 2) {
      const ScanPlan plan = tree_of(tree_tiling(width));
      const auto scratch = plan.scratch_words.value_or(0) * std::int64_t{sizeof(std::uint64_t)};
      if (width == 1 || scratch * input_per_scratch <= input) {
        return plan;
      }
    }
  }

  [[nodiscard]] ScanPlan tree_of(const rows::Tiling& tiling) const {
    const std::int64_t groups = ceil_div(actual_.count, tiling.width);
    const std::int64_t tiles = tiles_of(actual_, tiling);
    const std::int64_t per_row = TotalsTree::words_for(tiles, target_.plane_size / tiling.width,
                                                       bytes_per_team(actual_, accumulator_));
    return {.layout = actual_,
            .tiling = tiling,
            .accumulator = accumulator_,
            .groups = groups,
            .scratch_words = groups * tiling.width * per_row,
            .grid = {groups * tiles, std::int64_t{tiling.units} * tiling.width}};
  }

  [[nodiscard]] rows::Tiling tree_tiling(std::int64_t width) const {
    const std::int64_t short_batch = short_batch_bytes / kept_bytes(layout_, stored(), 1);
    const bool is_large = layout_.direction == rows::Direction::Along && accumulator_ == f32 &&
                          short_batch > 0 && usual_vectors() >= short_batch;
    rows::Tiling tiling =
        is_large ? tiling_near(large_tree_units, width, short_batch, target_.plane_size)
                 : tiling_near(usual_cube_units, width, usual_vectors(), target_.plane_size);
    if (!can_grow_tree(tiling)) {
      refuse(fmt::format("a tree needs units * width of at least {0}, and a width below {0}",
                         target_.plane_size));
    }
    tiling.stages = static_cast<int>(stages_for(tiling));
    tiling.residency = residency_.value_or(residency_for(tiling));
    return tiling;
  }

  /// ptxas cannot see what shared memory has room for, and would give registers to the rare way of
  /// huge elements at the cost of a cube. So it is told, where there are few cubes and it can obey.
  [[nodiscard]] std::int64_t residency_for(const rows::Tiling& tiling) const {
    const std::int64_t units = std::int64_t{tiling.units} * tiling.width;
    const std::int64_t cubes =
        std::min(rows::resident_cubes(target_, shared_bytes(tiling, tiling.stages)),
                 target_.max_units_per_multiprocessor / units);
    const bool is_lean = layout_.direction == rows::Direction::Along && accumulator_ == f32 &&
                         (!layout_.is_ragged || layout_.lanes <= 4) &&
                         tiling.vectors <= full_vectors(layout_, accumulator_);
    return cubes <= few_cubes && (is_lean || cubes * units <= roomy_units) ? cubes : 0;
  }

  [[nodiscard]] std::int64_t stage_bytes(const rows::Tiling& tiling) const {
    return kept_bytes(layout_, stored(), std::int64_t{tiling.units} * tiling.width) *
           tiling.vectors;
  }

  [[nodiscard]] std::int64_t shared_bytes(const rows::Tiling& tiling, std::int64_t stages) const {
    const std::int64_t planes = std::int64_t{tiling.units} * tiling.width / target_.plane_size;
    const std::int64_t sums = planes * tiling.width * bytes_per_team(layout_, accumulator_);
    const std::int64_t others = may_overflow(stored(), accumulator_) ? twinned_plane_sums : 1;
    return (stages * stage_bytes(tiling)) + ((stages + others) * sums);
  }

  /// A cube spends most of its life waiting, so the more it holds, the more memory moves meanwhile.
  [[nodiscard]] std::int64_t stages_for(const rows::Tiling& tiling) const {
    const std::int64_t batches = tiles_of(layout_, tiling);
    const std::int64_t spread = tiles_of(actual_, tiling) * ceil_div(actual_.count, tiling.width) /
                                (target_.multiprocessors * spread_cubes);
    const std::int64_t most =
        std::min(rows::usual_kept_bytes(target_) / stage_bytes(tiling), batches);
    const std::int64_t stages = stages_.value_or(most > 0 && spread >= most ? most : 1);
    const std::int64_t bytes = shared_bytes(tiling, stages);
    if (bytes >= target_.max_shared_bytes) {
      refuse(fmt::format("a cube has no room for {} bytes of shared memory", bytes));
    }
    return stages;
  }

  [[nodiscard]] StorageType stored() const { return problem_.x.dtype(); }

  const Target& target_;
  const rows::RowProblem& problem_;
  std::string_view strategy_;
  rows::RowLayout actual_;
  /// What the kernel is chosen for.
  rows::RowLayout layout_;
  StorageType accumulator_;
  rows::ForcedTiling forced_;
  std::optional<std::size_t> routine_;
  std::optional<std::int64_t> stages_;
  std::optional<std::int64_t> splits_;
  std::optional<int> residency_;
};

} // namespace

ScanPlan plan_scan(const Target& target, const rows::RowProblem& problem,
                   std::string_view strategy) {
  return ScanPlanner(target, problem, strategy, menu_row(problem, target, strategy)).plan();
}

std::vector<std::string> scan_candidates() {
  return {std::string(heuristic),
          "serial",
          "serial,vectors=2",
          "serial,units=512,vectors=2",
          "tree",
          "tree,stages=1",
          "tree,stages=3",
          "tree,vectors=8",
          "tree,units=256",
          "tree,units=256,stages=3",
          "tree,width=4,units=128",
          "tree,width=8,units=64",
          "tree,width=16"};
}

std::string describe_plan(const ScanPlan& plan) {
  const std::string knobs = knobs_of(plan.tiling);
  const std::string launch = describe_launch(plan.layout, plan.grid);
  return plan.scratch_words
             ? fmt::format("tree{},stages={}, {}", knobs, plan.tiling.stages, launch)
             : fmt::format("serial{}{}, {}", knobs,
                           plan.splits > 1 ? fmt::format(",cubes={}", plan.splits) : "", launch);
}

} // namespace kiln::detail::scan

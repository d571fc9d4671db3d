// Chooses who keeps a row on chip: part of a plane, a cube, a cluster, or for the longest nobody.
#include "kernels/src/rows/normalize_plan.hpp"

#include "kernels/src/common/cascade.hpp"
#include "kernels/src/rows/menu.hpp"

#include <kiln/runtime/layout.hpp>

#include <fmt/core.h>

#include <array>
#include <cmath>

namespace kiln::detail::rows {
namespace {

/// In the order of Routine.
constexpr std::array<std::string_view, 5> routine_names{"held", "staged", "reread", "split",
                                                        "passes"};

/// A multiprocessor has registers for two such cubes that hold rows along memory. Across it a unit
/// needs more registers, and the limit is the usual cube.
constexpr std::int64_t large_cube_units = 512;
/// Larger clusters are hard to place, so they serve only where a row needs the room.
constexpr std::int64_t usual_largest_cluster = 8;
/// A split has up to this many cubes for each multiprocessor.
constexpr std::int64_t split_cubes = 4;
/// At most what aligns the two shared arrays of one field.
constexpr std::int64_t array_padding = 32;
/// A CPU holds a vector of every unit in a plane, which takes up to eight of its widest registers.
constexpr std::int64_t most_held_cpu_vectors = 1;

/// Shorter rows would leave most of a plane idle, and a few longer ones most of the threads.
constexpr std::int64_t shortest_passed_row = 9;
constexpr std::int64_t longest_passed_row = 1 << 17;

StorageType computed_dtype(const RowProblem& problem) {
  const auto is_f64 = [](const Tensor& tensor) { return tensor.dtype() == f64; };
  const bool has_f64 =
      is_f64(problem.x) || problem.y.dtype() == f64 || std::ranges::any_of(problem.beside, is_f64);
  return has_f64 || problem.needs_f64 ? f64 : f32;
}

class NormalizePlanner {
public:
  NormalizePlanner(const Target& target, std::string_view operation, const RowProblem& problem,
                   std::string_view strategy, const MenuRow& row)
      : target_(target), x_(problem.x), strategy_(strategy), actual_(row.actual),
        layout_(row.sized), computed_(computed_dtype(problem)), forced_(row.forced) {
    const auto routine = parse_strategy(operation, strategy, routine_names,
                                        {{"units", &forced_.units},
                                         {"vectors", &forced_.vectors},
                                         {"width", &forced_.width},
                                         {"cubes", &cubes_}});
    if (routine) {
      routine_ = static_cast<Routine>(*routine);
    }
    if (routine_ == Routine::Passes) {
      refuse("passes takes no knobs and no vectors, and needs rows and weights whose elements are "
             "neighbours");
    }
    if (row.is_split) {
      routine_ = *row.is_split ? Routine::Split : Routine::Reread;
      cubes_ = *row.is_split ? cubes_ : 1;
      // By itself, ptxas squeezes a softmax into 32 registers.
      residency_ = problem.kind == RowKind::Softmax && computed_ == f32 ? row.lean_residency : 0;
    }
    if (const auto reason = misfit_of(forced_, layout_, target)) {
      refuse(*reason);
    }
    if (target.is_cpu() && !routine_ && !cubes_) {
      suit_to_cpu(forced_, layout_, x_.dtype());
    }
    // One kernel then serves few short rows, which want many units, and many, which want bytes in
    // flight.
    if (strategy == heuristic && !target.is_cpu() && layout_.has_small_menu && !layout_.is_ragged &&
        layout_.lanes > 1) {
      forced_.vectors = 2;
    }
    width_ = forced_.width.value_or(std::min(
        usual_width(layout_, x_.dtype()), target.max_units_per_cube / forced_.units.value_or(1)));
  }

  [[nodiscard]] NormalizePlan plan() const {
    const Sizes sizes = routine_ ? sizes_for(*routine_) : best_sizes();
    if (const auto reason = misfit(sizes)) {
      refuse(*reason);
    }
    return {.layout = actual_,
            .routine = sizes.routine,
            .tiling = {.direction = layout_.direction,
                       .units = static_cast<int>(sizes.units),
                       .width = static_cast<int>(width_),
                       .vectors = static_cast<int>(sizes.vectors),
                       .stages = static_cast<int>(sizes.stages),
                       .levels = levels_for(sizes),
                       .residency = residency_for(sizes)},
            .computed = computed_,
            .cubes = sizes.cubes,
            .grid = {groups(sizes.units) * sizes.cubes, cube_units(sizes.units), sizes.cluster()}};
  }

private:
  struct Sizes {
    Routine routine;
    std::int64_t units;
    std::int64_t vectors;
    std::int64_t cubes;
    std::int64_t stages = 1;

    /// The cubes of a split meet in scratch memory, so each is on its own.
    [[nodiscard]] std::int64_t cluster() const { return routine == Routine::Split ? 1 : cubes; }
  };

  [[noreturn]] void refuse(std::string_view reason) const {
    refuse_strategy(strategy_, describe(x_), reason);
  }

  [[nodiscard]] std::int64_t cube_units(std::int64_t units) const {
    return std::max(units * width_, least_cube_units);
  }

  /// The cubes that it takes to give each row a team.
  [[nodiscard]] std::int64_t groups(std::int64_t units) const {
    return ceil_div(actual_.count, cube_units(units) / units);
  }

  [[nodiscard]] std::int64_t largest_cluster() const {
    return target_.has(Feature::Clusters) ? target_.max_cubes_per_cluster : 1;
  }

  [[nodiscard]] std::int64_t usual_cluster(std::int64_t wanted) const {
    return std::min({power_above(wanted), usual_largest_cluster, largest_cluster()});
  }

  [[nodiscard]] Sizes best_sizes() const {
    const Sizes held = sizes_to_hold();
    // A CPU would spill what it holds, which is slower than reading its cache again.
    if (target_.is_cpu() && !misfit(held) && held.vectors > most_held_cpu_vectors) {
      return sizes_to_stream(Routine::Reread);
    }
    const std::int64_t largest = width_ == 1 ? large_cube_units : usual_cube_units;
    if (!misfit(held) && held.cubes == cubes_.value_or(1) && held.units * width_ <= largest &&
        held.vectors <= forced_.vectors.value_or(full_vectors(layout_, computed_))) {
      return held;
    }
    // A CPU's cache keeps the row by itself.
    if (const Sizes staged = sizes_to_stream(Routine::Staged);
        !misfit(staged) && !target_.is_cpu()) {
      return staged;
    }
    const Sizes reread = sizes_to_stream(Routine::Reread);
    const bool fills_device = groups(reread.units) * reread.cubes >= target_.multiprocessors;
    return fills_device ? reread : sizes_to_stream(Routine::Split);
  }

  /// A unit adds up its batches, and in a split its share of all the cubes' summaries.
  [[nodiscard]] int levels_for(const Sizes& sizes) const {
    const auto [routine, units, vectors, cubes, stages] = sizes;
    return cascade_levels(std::max(ceil_div(layout_.positions, units * vectors * sizes.cluster()),
                                   ceil_div(cubes, units)));
  }

  /// Two large cubes fit if a unit keeps to 64 registers. Unless it is told so, ptxas takes more
  /// for a full share of narrow floats.
  [[nodiscard]] int residency_for(const Sizes& sizes) const {
    const bool is_tight = sizes.routine == Routine::Held && sizes.units == large_cube_units &&
                          width_ == 1 && computed_ == f32 && size_of(x_.dtype()) < size_of(f32) &&
                          sizes.vectors == full_vectors(layout_, computed_);
    // A norm's few rows have the registers to themselves, and load all their weights at once.
    const bool is_alone = sizes.routine == Routine::Held && sizes.units == large_cube_units &&
                          strategy_ == heuristic && !layout_.has_small_menu && layout_.count == 1 &&
                          !target_.is_cpu();
    if (is_alone && layout_.lanes <= 2) {
      return 1;
    }
    return is_tight ? 2 : residency_;
  }

  [[nodiscard]] Sizes sizes_for(Routine routine) const {
    return routine == Routine::Held ? sizes_to_hold() : sizes_to_stream(routine);
  }

  [[nodiscard]] Sizes sizes_to_hold() const {
    const std::int64_t most = width_ == 1 ? large_cube_units : usual_cube_units / width_;
    // A small problem is spread over more units, but not at the price of a cluster.
    const std::int64_t vectors = forced_.vectors.value_or(
        std::clamp(ceil_div(layout_.positions, most), usual_vectors(layout_, computed_, target_),
                   full_vectors(layout_, computed_)));
    const std::int64_t team = units_for(layout_, x_.dtype(), vectors);
    const std::int64_t cubes = cubes_.value_or(usual_cluster(team / forced_.units.value_or(most)));
    const std::int64_t units = forced_.units.value_or(
        std::min(power_above(team / cubes), target_.max_units_per_cube / width_));
    const std::int64_t needed = ceil_div(layout_.positions, units * cubes);
    return {Routine::Held, units, std::min(needed, forced_.vectors.value_or(needed)), cubes};
  }

  /// For the routines that take a row a batch at a time.
  [[nodiscard]] Sizes sizes_to_stream(Routine routine) const {
    // Shared memory limits the cubes of a staged row, which leaves registers for larger batches.
    const bool has_spare_registers = routine == Routine::Staged && width_ == 1;
    const std::int64_t full =
        full_vectors(layout_, has_spare_registers ? kept_dtype(x_.dtype()) : computed_);
    const std::int64_t cube = routine == Routine::Reread ? large_cube_units : usual_cube_units;
    const std::int64_t units = forced_.units.value_or(
        std::min(cube / width_, units_for(layout_, x_.dtype(), forced_.vectors.value_or(full))));
    const std::int64_t vectors = forced_.vectors.value_or(
        std::min(full, most_vectors(layout_, computed_, cube_units(units))));
    const std::int64_t batches = ceil_div(layout_.positions, units * vectors);

    if (routine == Routine::Split) {
      const std::int64_t cubes =
          cubes_.value_or(std::min(cubes_to_fill(actual_, units, split_cubes), most_split_cubes()));
      return {routine, units, vectors,
              std::min(cubes, ceil_div(actual_.positions, units * vectors))};
    }
    if (routine == Routine::Reread) {
      // The fewer rows are under way at once, the more of them the second read finds in L2.
      return {routine, units, vectors, cubes_.value_or(usual_cluster(batches))};
    }
    const std::int64_t bytes = kept_bytes(layout_, x_.dtype(), cube_units(units)) * vectors;
    const std::int64_t stages = std::max<std::int64_t>(usual_kept_bytes(target_) / bytes, 1);
    const std::int64_t for_room =
        std::min(power_above(ceil_div(batches, stages)), largest_cluster());
    const std::int64_t for_speed =
        usual_cluster(std::min(cubes_to_fill(layout_, units, 1), batches));
    const std::int64_t cubes = cubes_.value_or(std::max(for_room, for_speed));
    return {routine, units, vectors, cubes, ceil_div(batches, cubes)};
  }

  /// The cubes for each row that give every multiprocessor so many.
  [[nodiscard]] std::int64_t cubes_to_fill(const RowLayout& layout, std::int64_t units,
                                           std::int64_t each) const {
    const std::int64_t all = target_.multiprocessors * each;
    return std::max<std::int64_t>(
        all / std::max<std::int64_t>(ceil_div(layout.count, cube_units(units) / units), 1), 1);
  }

  /// Each cube of a split reads the summaries of all the others. With more cubes than this, those
  /// would outweigh its share of the row.
  [[nodiscard]] std::int64_t most_split_cubes() const {
    const std::int64_t row =
        actual_.positions * layout_.lanes * static_cast<std::int64_t>(size_of(x_.dtype()));
    const std::int64_t summary = bytes_per_team(layout_, computed_) * most_summary_fields;
    return static_cast<std::int64_t>(std::sqrt(ceil_div(row, summary)));
  }

  /// The tiles, and a summary from each plane and each cube of the cluster.
  [[nodiscard]] std::int64_t shared_bytes(const Sizes& sizes) const {
    const std::int64_t units = cube_units(sizes.units);
    const std::int64_t planes = ceil_div(sizes.units * width_, target_.plane_size);
    const std::int64_t field =
        (units / sizes.units * (planes + sizes.cluster()) * bytes_per_team(layout_, computed_)) +
        array_padding;
    const std::int64_t tiles =
        kept_bytes(layout_, x_.dtype(), units) * sizes.vectors * sizes.stages;
    return (field * most_summary_fields) + (sizes.routine == Routine::Staged ? tiles : 0);
  }

  [[nodiscard]] std::optional<std::string> misfit(const Sizes& sizes) const {
    const auto [routine, units, vectors, cubes, stages] = sizes;
    const std::int64_t cluster = sizes.cluster();
    if (cluster > 1 && !target_.has(Feature::Clusters)) {
      return fmt::format("{} has no clusters, so only split can give a row several cubes",
                         target_.name());
    }
    if (cluster > largest_cluster() || cluster != power_above(cluster)) {
      return fmt::format("on {}, the cubes of a cluster must be a power of two up to {}",
                         target_.name(), largest_cluster());
    }
    if (vectors > most_vectors(layout_, computed_, cube_units(units))) {
      return fmt::format("a unit has no registers for {} vectors", vectors);
    }
    if (routine == Routine::Held && cubes * units * vectors < layout_.positions) {
      return fmt::format("a row has {} vectors, and its units hold only {}", layout_.positions,
                         cubes * units * vectors);
    }
    if (shared_bytes(sizes) > target_.max_shared_bytes) {
      return fmt::format("a cube has no room for {} bytes of shared memory", shared_bytes(sizes));
    }
    if (groups(units) > target_.max_cubes.x / cubes) {
      return fmt::format("it needs more than the limit of {} cubes", target_.max_cubes.x);
    }
    return std::nullopt;
  }

  const Target& target_;
  const Tensor& x_;
  std::string_view strategy_;
  RowLayout actual_;
  /// What the kernel is chosen for.
  RowLayout layout_;
  StorageType computed_;
  ForcedTiling forced_;
  std::optional<Routine> routine_;
  std::optional<std::int64_t> cubes_;
  std::int64_t width_ = 1;
  int residency_ = 0;
};

/// The plan for `passes`, if the call allows it and either forces it or would gain by it.
std::optional<NormalizePlan> plan_passes(const ops::CallInfo& call, RowProblem problem) {
  const Target& target = call.target;
  const bool is_forced = call.strategy == routine_names.back();
  if (problem.lanes.value_or(1) != 1 ||
      !(is_forced || (target.is_cpu() && call.strategy == heuristic))) {
    return std::nullopt;
  }
  problem.lanes = 1;
  const RowLayout layout = lay_out(problem);
  const bool are_neighbours =
      layout.direction == Direction::Along && layout.row_rank == 1 &&
      (layout.length <= 1 || (layout.x_strides[-1] == 1 && layout.y_strides[-1] == 1)) &&
      std::ranges::all_of(problem.beside, &Tensor::is_contiguous);
  const bool pays =
      layout.length >= shortest_passed_row &&
      (layout.length <= longest_passed_row || layout.count / 2 >= target.multiprocessors);
  if (!are_neighbours || layout.count > target.max_cubes.x || !(is_forced || pays)) {
    return std::nullopt;
  }
  const int units = target.plane_size;
  return NormalizePlan{
      .layout = layout,
      .routine = Routine::Passes,
      .tiling = {.units = units, .levels = cascade_levels(ceil_div(layout.length, units))},
      .computed = computed_dtype(problem),
      .cubes = 1,
      .grid = {layout.count, units}};
}

} // namespace

NormalizePlan plan_normalize(const ops::CallInfo& call, const RowProblem& problem) {
  if (const std::optional<NormalizePlan> passes = plan_passes(call, problem)) {
    return *passes;
  }
  const MenuRow row = menu_row(problem, call.target, call.strategy);
  return NormalizePlanner(call.target, call.operation, problem, call.strategy, row).plan();
}

std::vector<std::string> normalize_candidates() {
  return {std::string(heuristic),
          "held,vectors=1",
          "held,vectors=2",
          "held,vectors=4",
          "held,vectors=8",
          "staged",
          "staged,vectors=4",
          "staged,units=512,vectors=2",
          "staged,vectors=2,cubes=8",
          "staged,width=4",
          "staged,width=8",
          "reread",
          "split"};
}

std::string describe_plan(const NormalizePlan& plan) {
  if (plan.routine == Routine::Passes) {
    return fmt::format("{}, {}", routine_names.back(), describe_launch(plan.layout, plan.grid));
  }
  return fmt::format("{}{},cubes={}, {}", routine_names.at(static_cast<std::size_t>(plan.routine)),
                     knobs_of(plan.tiling), plan.cubes, describe_launch(plan.layout, plan.grid));
}

} // namespace kiln::detail::rows

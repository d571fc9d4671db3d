// Chooses a kernel's units, and then its loader, its stages and what goes through TMA.
#include "frontend/src/tile/settings.hpp"

#include "ir/src/function/signature.hpp"
#include "ir/src/function/slice.hpp"
#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"
#include "runtime/src/support/log.hpp"

#include <kiln/ir/quote.hpp>

#include <fmt/format.h>
#include <llvm/Support/MathExtras.h>

#include <bit>

namespace kiln::detail {
namespace {

/// A unit's share of the largest tile, with no product. Less would spend more on reductions, and
/// more would leave too few cubes resident to hide the loads.
constexpr std::int64_t usual_elements_per_unit = 32;
/// A small tile is spread as far as one vector for each unit of a warpgroup.
constexpr std::int64_t least_elements_per_unit = 8;
/// Half of a unit's registers.
constexpr std::int64_t most_sums_per_unit = 128;
/// With more, the register budgets leave too little for an accumulator.
constexpr std::int64_t most_multiplying_units = 512;
/// An array that TMA or `wgmma` uses starts at a multiple of this.
constexpr std::int64_t stage_alignment = 1024;
/// With this many stages, a staged store gains more than one more stage would.
constexpr int enough_stages = 3;
/// The next step's boxes may wait in so many of a unit's registers, beside one accumulator.
constexpr int most_waiting_registers = 48;

std::int64_t units_for(std::int64_t elements, std::int64_t each) {
  return static_cast<std::int64_t>(std::bit_ceil(llvm::divideCeil(elements, each)));
}

std::int64_t suitable_units(const TileSurvey& survey, const Target& target) {
  if (survey.largest_sum == 0) {
    const std::int64_t spread = std::min<std::int64_t>(
        units_for(survey.largest_tile, least_elements_per_unit), warpgroup_units);
    return std::clamp<std::int64_t>(
        std::max(spread, units_for(survey.largest_tile, usual_elements_per_unit)),
        survey.feeds.empty() ? plane_units : warpgroup_units, target.max_units_per_cube);
  }
  // A warpgroup for each 64 rows, so that one multiplies while another does the rest.
  const bool is_large = survey.largest_sum >= std::int64_t{128} * 128;
  const int even_count = survey.sum_rows >= 128 || is_large ? 2 : 1;
  const int warpgroups = survey.sum_rows == 192 ? 3 : even_count;
  const std::int64_t needed = units_for(survey.largest_tile, most_sums_per_unit);
  const std::int64_t usual = std::int64_t{warpgroups} * warpgroup_units;
  return survey.largest_tile <= usual * most_sums_per_unit
             ? usual
             : std::min(needed, most_multiplying_units);
}

class SettingsChooser {
public:
  SettingsChooser(const TileSurvey& survey, const Function& function, const LaunchForm& form)
      : survey_(survey), function_(function), header_(function.header), form_(form) {}

  [[nodiscard]] TileSettings choose() const {
    TileSettings settings{.cube_dim = header_.cube_dim, .is_survey = false};
    const std::string obstacle = obstacle_to_loader();
    settings.has_loader = obstacle.empty();
    settings.reads_stages_by_proxy = uses({Op::Wgmma, Op::TmaStore, Op::TmaAdd, Op::BulkStore});
    settings.lone_product = survey_.sums == 1 ? survey_.last_product : std::nullopt;
    if (settings.lone_product && (survey_.products > 1 || survey_.has_inner_uses)) {
      settings.lone_product->waiting.reset();
    }
    std::int64_t room = room_for_stages();
    std::vector<int> stages = stages_within(room, settings.has_loader);
    for (const TileSurvey::Store& store : survey_.stores) {
      const std::vector<int> fewer = stages_within(room - store.staging_bytes, settings.has_loader);
      settings.staged_stores.push_back(
          store.staging_bytes > 0 && store.staging_bytes <= room &&
          (fewer == stages || std::ranges::max(fewer) >= enough_stages) &&
          (!store.is_for_tma || (settings.has_loader && may_end_late(store))));
      if (settings.staged_stores.back()) {
        room -= store.staging_bytes;
        stages = fewer;
      }
    }
    settings.has_joint_signals = survey_.sums == 1 && !survey_.has_partial_steps &&
                                 std::ranges::min(stages) == std::ranges::max(stages);
    for (std::size_t i = 0; i < stages.size(); ++i) {
      const TileSurvey::Feed& feed = survey_.feeds[i];
      const bool is_paired = settings.has_loader && allows_pairs() && is_same_in_pair(feed);
      settings.has_pairs = settings.has_pairs || is_paired;
      settings.feeds.push_back({stages[i], is_paired || feed.is_shared_in_cluster});
    }
    log_event("kernel {} has {} units, and fetches into {} stages {}{}", quote(header_.name),
              header_.cube_dim.count(), fmt::join(stages, ", "),
              settings.has_loader ? "by TMA" : "without TMA, since ", obstacle);
    return settings;
  }

private:
  [[nodiscard]] bool uses(std::initializer_list<Op> ops) const {
    return has_op(function_, function_.body, ops);
  }

  /// Whether one unit that runs ahead of the others gets the same result from it.
  [[nodiscard]] bool can_run_ahead(const Instruction& step) const {
    if (is_plain_load(step.op)) {
      return function_[step.operands[0]].type.space == Space::In && !header_.overlapping;
    }
    constexpr std::array others{Op::Parameter, Op::Constant, Op::CubePos, Op::CubeCount, Op::Var,
                                Op::Get,       Op::Set,      Op::Bounded, Op::If,        Op::For,
                                Op::While,     Op::Guard,    Op::Yield};
    return is_elementwise(step.op) || is_across_lanes(step.op) || is_tensor_fact(step.op) ||
           is_jump(step.op) || std::ranges::count(others, step.op) > 0;
  }

  template <class Test>
  [[nodiscard]] bool holds_for_all(const std::vector<bool>& slice, const Test& holds) const {
    for (std::size_t i = 0; i < slice.size(); ++i) {
      if (slice[i] && !holds(function_.instructions[i])) {
        return false;
      }
    }
    return true;
  }

  /// Why the feeds cannot be left to a warpgroup with TMA, or nothing.
  [[nodiscard]] std::string obstacle_to_loader() const {
    const std::int64_t units = header_.cube_dim.x;
    if (!header_.target.has(Feature::Warpgroups)) {
      return "the target is not sm_90a";
    }
    if (units != header_.cube_dim.count() || units % warpgroup_units != 0 ||
        units > most_multiplying_units) {
      return "the cube is not 1 to 4 warpgroups along x";
    }
    Block coordinates;
    for (const TileSurvey::Feed& feed : survey_.feeds) {
      if (!feed.obstacle_to_tma.empty()) {
        return fmt::format("the feed made at {} {}", to_string(feed.at), feed.obstacle_to_tma);
      }
      coordinates.insert(coordinates.end(), feed.coordinates.begin(), feed.coordinates.end());
    }
    // With more warpgroups, the roles' register budgets decide the residency.
    if (uses({Op::AbsolutePos, Op::ClusterBarrier, Op::Remote, Op::RegisterBudget}) ||
        (units > warpgroup_units && uses({Op::Residency}))) {
      return "the kernel has an absolute_pos, a cluster's barrier, a role or a residency of its "
             "own";
    }
    if (header_.cluster_dim.count() > 1 && uses({Op::Return})) {
      return "a unit of a cluster may return early";
    }
    const bool runs_ahead =
        holds_for_all(slice_of(function_, coordinates),
                      [&](const Instruction& step) { return can_run_ahead(step); });
    return runs_ahead ? ""
                      : "a corner depends on more than the cube's position, scalars and inputs";
  }

  /// A cube must outlive its partner's arrivals, so no unit may leave early.
  [[nodiscard]] bool allows_pairs() const {
    return form_.has_even_cubes && header_.cluster_dim.count() == 1 &&
           header_.target.max_cubes_per_cluster >= 2 && survey_.walks.size() == 1 &&
           survey_.walks.front().is_outermost && !uses({Op::Return});
  }

  /// Whether two cubes whose tiles lie one below the other fetch the same boxes.
  [[nodiscard]] bool is_same_in_pair(const TileSurvey::Feed& feed) const {
    const TileSurvey::Walk& walk = survey_.walks.front();
    const auto is_in_walk = [&](ValueId id) { return walk.instructions.contains(id); };
    const auto leaves_walk = [&](ValueId id) {
      return is_in_walk(id) && (function_[id].op == Op::Break || function_[id].op == Op::Continue);
    };
    bool has_jump = false;
    detail::walk(function_, function_.body, [&](ValueId id) { has_jump |= leaves_walk(id); });
    const std::vector<bool> slice = slice_of(function_, feed.coordinates, walk.shared);
    return !has_jump && !feed.coordinates.empty() &&
           std::ranges::all_of(feed.coordinates, is_in_walk) && !slice[index_of(walk.row)] &&
           holds_for_all(slice, [](const Instruction& step) { return step.op != Op::CubePos; });
  }

  /// Whether nothing in the kernel could tell that a store ends after the code that follows it.
  [[nodiscard]] bool may_end_late(const TileSurvey::Store& store) const {
    bool is_watched = false;
    walk(function_, function_.body, [&](ValueId id) {
      const Instruction& other = function_[id];
      const bool has_tensor = std::ranges::count(other.operands, store.tensor) > 0;
      const bool may_tell = is_atomic(other.op) || other.op == Op::Fence ||
                            other.op == Op::Return || (has_tensor && !is_tensor_fact(other.op));
      is_watched = is_watched || (may_tell && !store.instructions.contains(id));
    });
    return store.is_final || !is_watched;
  }

  /// What the survey's arrays leave of the shared memory, were none to share its room.
  [[nodiscard]] std::int64_t room_for_stages() const {
    std::int64_t room = header_.target.max_shared_bytes - stage_alignment; // For the mbarriers.
    walk(function_, function_.body, [&](ValueId id) {
      if (function_[id].op == Op::Shared) {
        room -= static_cast<std::int64_t>(
            llvm::alignTo(array_bytes(function_, function_[id]), stage_alignment));
      }
    });
    return room;
  }

  /// Boxes that pass through registers can be only one step ahead.
  [[nodiscard]] int most_stages_without_tma(const TileSurvey::Feed& feed) const {
    int held = 0;
    for (const TileSurvey::Feed& each : survey_.feeds) {
      held += each.held_registers;
    }
    const bool may_wait =
        survey_.sums == 1 && held <= most_waiting_registers && !header_.target.is_cpu();
    return feed.held_registers == 0 ? feed.most_stages
                                    : std::min(feed.most_stages, may_wait ? 2 : 1);
  }

  /// Gives the feeds one more stage each, for as long as that fits.
  [[nodiscard]] std::vector<int> stages_within(std::int64_t room, bool has_loader) const {
    std::vector<int> stages(survey_.feeds.size(), 1);
    for (;;) {
      std::vector<int> more = stages;
      for (std::size_t i = 0; i < more.size(); ++i) {
        const TileSurvey::Feed& feed = survey_.feeds[i];
        if (more[i] < (has_loader ? feed.most_stages : most_stages_without_tma(feed))) {
          ++more[i];
          room -= static_cast<std::int64_t>(llvm::alignTo(feed.stage_bytes, stage_alignment));
        }
      }
      if (room < 0 || more == stages) {
        return stages;
      }
      stages = more;
    }
  }

  const TileSurvey& survey_;
  const Function& function_;
  const FunctionHeader& header_;
  const LaunchForm& form_;
};

} // namespace

std::optional<TileSettings> next_settings(const TileSettings& current, const TileSurvey& survey,
                                          const Function& function, const LaunchForm& form) {
  if (current.may_choose_units) {
    const Dim3 units = suitable_units(survey, function.header.target);
    if (units != current.cube_dim) {
      return TileSettings{.cube_dim = units};
    }
  }
  if (!current.is_survey || survey.feeds.empty()) {
    return std::nullopt;
  }
  return SettingsChooser(survey, function, form).choose();
}

} // namespace kiln::detail

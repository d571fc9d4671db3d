// Chooses how many steps each unit takes. The teams, the cubes and the splits follow from that.
#include "kernels/src/reduce/plan.hpp"

#include "kernels/src/common/cascade.hpp"
#include "kernels/src/common/library.hpp"

#include <kiln/runtime/layout.hpp>

#include <fmt/core.h>

#include <cmath>

namespace kiln::detail {
namespace {

class ReducePlanner {
public:
  ReducePlanner(const Target& target, const ReduceProblem& problem, std::string_view strategy,
                const ReduceKnobs& knobs)
      : target_(target), problem_(problem), strategy_(strategy), knobs_(knobs),
        jobs_(std::max<std::int64_t>(problem.jobs(), 1)),
        steps_(std::max<std::int64_t>(problem.steps(), 1)) {}

  [[nodiscard]] ReducePlan plan() const {
    const std::string_view conflict = knobs_.conflict(target_);
    require(conflict.empty(), conflict);
    const std::int64_t depth = knobs_.depth.value_or(default_depth());
    const std::int64_t sharers = ceil_div(steps_, depth);
    const std::int64_t pitch = choose_pitch(sharers);
    const std::int64_t team = choose_team(sharers, pitch);
    const std::int64_t units = choose_units(team, pitch);
    const std::int64_t share = choose_share(depth, team);
    const std::int64_t workers = knobs_.splits.value_or(ceil_div(steps_, team * share));

    ReducePlan plan{
        .teamwork = {.team = static_cast<int>(team),
                     .pitch = static_cast<int>(team == 1 ? 1 : pitch),
                     .batch = static_cast<int>(choose_batch(share)),
                     .keeps_step = target_.is_cpu() && problem_.is_across() && team == 1},
        .units = units,
        .tiles = ceil_div(problem_.jobs(), units / team),
        .workers = workers,
        .splits = workers,
        .stretch = share * team,
        .scratch_words = 0};
    arrange_meeting(plan);
    plan.teamwork.levels = choose_levels(plan);
    check_limits(plan);
    return plan;
  }

  /// The knobs of the menu's kernel that is most like a plan along the axis.
  [[nodiscard]] ReduceKnobs nearest_on_menu(const ReducePlan& ideal) const {
    const std::int64_t wanted = ideal.teamwork.team;
    if (ideal.teamwork.is_split || problem_.axes.kept.empty()) {
      const std::int64_t split = wanted < large_cube ? least_cube : large_cube;
      const std::int64_t team =
          std::min(ideal.teamwork.is_split ? split : *std::ranges::lower_bound(lone_teams, wanted),
                   most_units());
      return {.units = team, .team = team, .batch = full_batch()};
    }
    const auto [team, batch] = row_team(wanted);
    return {.units = std::min(std::max(team, small_cube), most_units()),
            .team = std::min(team, most_units()),
            .batch = std::min(batch, full_batch())};
  }

private:
  /// The teams for a whole tensor, and for long rows. Each is a kernel for each alignment.
  static constexpr std::array<std::int64_t, 3> lone_teams{64, 256, 512};
  static constexpr std::array<std::int64_t, 4> row_teams{8, 32, 128, 512};

  /// A team's size and its batch. A step past the end of a short row costs as much as one within,
  /// so those have teams that waste few.
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> row_team(std::int64_t wanted) const {
    const bool is_widest = load_bytes() == std::int64_t{widest_access};
    if (steps_ < 4 && !problem_.wide) {
      return {1, problem_.job_width() > 1 ? 1 : 2};
    }
    if (is_widest && !problem_.wide && steps_ > 4 && steps_ <= 8) {
      return {8, 1};
    }
    if (steps_ <= 16) {
      return {problem_.wide ? 8 : 4, 2};
    }
    if (!is_widest && steps_ <= 64) {
      return {8, 4};
    }
    return {*std::ranges::lower_bound(row_teams, wanted), full_batch()};
  }

  /// Smaller cubes need more splits for a long axis, and larger ones start more slowly.
  static constexpr std::int64_t large_cube = 512;
  /// For teams that need less. Smaller cubes fill the last wave more evenly.
  static constexpr std::int64_t small_cube = 256;
  /// A plane for each of a multiprocessor's four schedulers.
  static constexpr std::int64_t least_cube = 128;
  /// In each unit, enough to keep memory busy, in few enough registers to fill the device.
  static constexpr std::int64_t bytes_in_flight = 64;
  static constexpr std::int64_t most_loads_in_flight = 8;
  /// Each lane of each load becomes a partial result, and more of those than this would spill.
  static constexpr std::int64_t partial_bytes_in_flight = 640;
  /// Partial results of this size leave registers for twice as many.
  static constexpr std::int64_t small_job_bytes = 32;
  /// Multiprocessors read at unequal rates, so a long input goes in several waves of cubes, of
  /// which the faster ones take more. A cube needs this many batches to repay its start.
  static constexpr std::int64_t batches_for_a_second_wave = 4;
  static constexpr std::int64_t most_waves = 8;
  /// Up to this many times its depth, a cube finishes alone before several could meet.
  static constexpr std::int64_t worth_of_a_meeting = 2;
  /// The last cube takes the others' partial results a round at a time, and each round waits for
  /// L2.
  static constexpr std::int64_t most_rounds_of_partials = 8;
  /// On a CPU, partial results are cheap, so a long axis may have this many splits for each thread.
  /// With fewer, the threads that end first would idle.
  static constexpr std::int64_t splits_per_thread = 8;
  /// Scratch memory is at most this share of an input, or else what a stream keeps anyway.
  static constexpr std::int64_t input_bytes_per_scratch_byte = 64;
  static constexpr std::int64_t free_scratch_bytes = 256 << 10;
  /// Across the axis, neighbouring units read at least one 128-byte line together.
  static constexpr std::int64_t line_bytes = 128;
  /// A row of up to this many jobs goes to one cube whole, which then reads without gaps.
  static constexpr std::int64_t longest_whole_row = 64;
  /// A greater pitch leaves teams too small to take the partial results of enough cubes.
  static constexpr std::int64_t pitch_of_a_split = 16;

  [[nodiscard]] bool is(ReduceRoutine routine) const { return knobs_.routine == routine; }

  void require(bool holds, std::string_view reason) const {
    if (!holds) {
      refuse_strategy(strategy_, describe(problem_), reason);
    }
  }

  [[nodiscard]] bool may_split() const { return !knobs_.routine || is(ReduceRoutine::Split); }

  [[nodiscard]] std::int64_t load_bytes() const {
    return problem_.lanes() * static_cast<std::int64_t>(size_of(problem_.dtype.input));
  }

  [[nodiscard]] std::int64_t usual_batch() const {
    const std::int64_t room = power_below(
        partial_bytes_in_flight / (std::int64_t{problem_.lanes()} * problem_.partial_bytes));
    const std::int64_t loads =
        std::min({ceil_div(bytes_in_flight, load_bytes()), most_loads_in_flight, room});
    return ceil_div(loads, problem_.loads_per_step());
  }

  /// Across the axis, a cube's end is dear, since each lane is gathered on its own. So half as many
  /// units each keep twice the loads in flight, where the registers allow it.
  [[nodiscard]] std::int64_t full_batch() const {
    const bool is_doubled = problem_.is_across() && job_bytes() <= small_job_bytes;
    return knobs_.batch.value_or(usual_batch() * (is_doubled ? 2 : 1));
  }

  /// In whole batches. A wave is as many units as the device has room for.
  [[nodiscard]] std::int64_t default_depth() const {
    const std::int64_t wave =
        std::int64_t{target_.multiprocessors} * target_.max_units_per_multiprocessor;
    const std::int64_t batch = knobs_.batch.value_or(usual_batch());
    const std::int64_t batches = ceil_div(jobs_ * steps_, batch);
    if (problem_.is_across()) {
      return batch * ceil_div(batches, wave / 2);
    }
    return batch * std::clamp(batches_for_a_second_wave, ceil_div(batches, wave * most_waves),
                              ceil_div(batches, wave));
  }

  [[nodiscard]] std::int64_t choose_pitch(std::int64_t sharers) const {
    if (knobs_.pitch || !problem_.is_across() || is(ReduceRoutine::Plane)) {
      return knobs_.pitch.value_or(1);
    }
    const int last = static_cast<int>(problem_.axes.kept[-1]);
    const std::int64_t row =
        std::max<std::int64_t>(problem_.input.shape[last] / problem_.job_width(), 1);
    const std::int64_t room =
        std::max<std::int64_t>(knobs_.units.value_or(large_cube) / knobs_.team.value_or(1), 1);
    const std::int64_t line = std::min(power_below(line_bytes / load_bytes()), pitch_of_a_split);
    const std::int64_t usual =
        std::clamp<std::int64_t>(large_cube / power_above(sharers), line, target_.plane_size);
    const std::int64_t longest = sharers * row <= large_cube ? longest_whole_row : pitch_of_a_split;
    const bool is_whole = row <= usual || (row <= longest && row % usual != 0);
    return std::min(is_whole ? row : usual, room);
  }

  /// With its partial results, a cube must leave room in shared memory for another.
  [[nodiscard]] std::int64_t most_units() const {
    const std::int64_t room = target_.max_shared_bytes / 2 / job_bytes();
    return knobs_.units.value_or(
        std::clamp<std::int64_t>(power_below(room), target_.plane_size, large_cube));
  }

  [[nodiscard]] std::int64_t job_bytes() const {
    return std::int64_t{problem_.job_width()} * problem_.partial_bytes;
  }

  [[nodiscard]] std::int64_t choose_team(std::int64_t sharers, std::int64_t pitch) const {
    if (knobs_.team || is(ReduceRoutine::Unit)) {
      return knobs_.team.value_or(1);
    }
    if (is(ReduceRoutine::Plane)) {
      return power_below(target_.plane_size / pitch);
    }
    std::int64_t whole_cube = power_below(most_units() / pitch);
    if (may_split() && !knobs_.units && !knobs_.depth &&
        sharers > worth_of_a_meeting * whole_cube) {
      const std::int64_t spread = power_below(spread_cube(jobs_ * sharers) / pitch);
      whole_cube = std::min(whole_cube, std::max<std::int64_t>(spread, target_.plane_size));
    }
    if (knobs_.routine) {
      return whole_cube;
    }
    // A member's loads are a team apart, so a small team would use a part of each sector.
    const std::int64_t line = problem_.is_across() ? 1 : power_below(line_bytes / load_bytes());
    return std::min(std::max(power_above(sharers), std::min(line, power_below(steps_))),
                    whole_cube);
  }

  /// Few units go in smaller cubes, so that they reach more multiprocessors.
  [[nodiscard]] std::int64_t spread_cube(std::int64_t all_units) const {
    return std::max(power_above(ceil_div(all_units, target_.multiprocessors)), least_cube);
  }

  /// Whole teams, and whole planes where the teams shuffle.
  [[nodiscard]] std::int64_t choose_units(std::int64_t team, std::int64_t pitch) const {
    const std::int64_t group = team == 1 ? 1 : team * pitch;
    const std::int64_t least =
        group == power_below(group) ? std::max<std::int64_t>(group, target_.plane_size) : group;
    const std::int64_t spread = std::min(spread_cube(jobs_ * team), power_above(jobs_ * team));
    const std::int64_t wanted = knobs_.units.value_or(std::min({small_cube, spread, most_units()}));
    return least * std::max<std::int64_t>(wanted / least, 1);
  }

  /// The steps of each member. What that leaves goes to more cubes.
  [[nodiscard]] std::int64_t choose_share(std::int64_t depth, std::int64_t team) const {
    const std::int64_t all = ceil_div(steps_, team);
    if (knobs_.splits || !may_split()) {
      return ceil_div(all, knobs_.splits.value_or(1));
    }
    if (is(ReduceRoutine::Split) && knobs_.depth) {
      return std::min(depth, all);
    }
    const std::int64_t least = ceil_div(all, most_workers(team));
    const std::int64_t share =
        least > depth ? ceil_div(least, usual_batch()) * usual_batch() : depth;
    if (is(ReduceRoutine::Split)) {
      return std::min(share, ceil_div(all, 2));
    }
    return all <= share * (knobs_.depth ? 1 : worth_of_a_meeting) ? all : share;
  }

  [[nodiscard]] std::int64_t most_workers(std::int64_t team) const {
    const std::int64_t input_bytes = jobs_ * steps_ * problem_.loads_per_step() * load_bytes();
    const std::int64_t scratch_bytes =
        std::max(input_bytes / input_bytes_per_scratch_byte, free_scratch_bytes);
    // Half of each word in a partial result is its flag.
    const std::int64_t affordable = 1 + (scratch_bytes / (2 * job_bytes() * jobs_));
    // A round of partial results takes as long as a batch, so the quickest plan has as many of
    // each.
    const auto balanced =
        static_cast<std::int64_t>(std::sqrt(ceil_div(steps_, team * team * usual_batch())));
    const std::int64_t rounds =
        knobs_.depth ? most_rounds_of_partials : std::min(balanced, most_rounds_of_partials);
    // The spare eighth lets a whole wave of cubes pass, which is seldom a power of two.
    const std::int64_t quickest = team * rounds * 9 / 8;
    const std::int64_t even = target_.is_cpu() ? splits_per_thread * target_.multiprocessors : 0;
    return std::min(affordable, std::max(quickest, even));
  }

  [[nodiscard]] std::int64_t choose_batch(std::int64_t share) const {
    return knobs_.batch.value_or(std::min(full_batch(), power_above(share)));
  }

  void arrange_meeting(ReducePlan& plan) const {
    // A forced split keeps its meeting however short the axis, unless its depth says otherwise.
    const bool is_forced = is(ReduceRoutine::Split) && !knobs_.depth;
    if (plan.splits == 1 && !is_forced) {
      return;
    }
    plan.teamwork.is_split = true;
    // A lone collector gets no stretch of its own, so that it is already waiting, with the partial
    // results' memory in L2, when the others finish.
    plan.splits += plan.tiles == 1 || plan.splits == 1 ? 1 : 0;
    plan.scratch_words = (plan.splits - 1) * jobs_ * job_bytes() / 4;
  }

  /// A member adds its batches, the elements at its rows' edges, and the other cubes' partial
  /// results.
  [[nodiscard]] int choose_levels(const ReducePlan& plan) const {
    if (!problem_.adds_floats) {
      return 1;
    }
    if (strategy_ == ops::general) {
      return cascade_levels(most_general_terms);
    }
    const std::int64_t team = plan.teamwork.team;
    const std::int64_t row = problem_.wide ? problem_.input.shape[-1] : 0;
    const std::int64_t edges = row == 0 ? 0 : problem_.length() / row * 2 * problem_.lanes();
    return cascade_levels(
        std::max({ceil_div(plan.stretch, team * plan.teamwork.batch),
                  ceil_div(edges, team * plan.splits), ceil_div(plan.splits, team)}));
  }

  [[nodiscard]] std::int64_t gathered_by_shuffles(const ReducePlan& plan) const {
    const std::int64_t pitch = plan.teamwork.pitch;
    return pitch == power_below(pitch) ? ceil_div(target_.plane_size, pitch) : 1;
  }

  void check_limits(const ReducePlan& plan) const {
    const std::int64_t group = std::int64_t{plan.teamwork.team} * plan.teamwork.pitch;
    const bool shuffles_suffice = group <= target_.plane_size && group == power_below(group);
    // Each round of a team's gathering needs at most half the room of the one before.
    require(shuffles_suffice || 2 * plan.units * job_bytes() <=
                                    target_.max_shared_bytes * gathered_by_shuffles(plan),
            "its partial results need more shared memory than a cube has; use fewer units");
    require(plan.tiles <= target_.max_cubes.x / plan.splits,
            "it needs more cubes than a grid has; give each unit more");
    require(knobs_.splits.value_or(1) <= std::max<std::int64_t>(steps_, 2),
            "it has more splits than steps");
  }

  const Target& target_;
  const ReduceProblem& problem_;
  std::string_view strategy_;
  ReduceKnobs knobs_;
  /// At least 1 each.
  std::int64_t jobs_;
  std::int64_t steps_;
};

ReduceRoutine routine_of(const Teamwork& teamwork, const Target& target) {
  if (teamwork.is_split) {
    return ReduceRoutine::Split;
  }
  if (teamwork.team == 1) {
    return ReduceRoutine::Unit;
  }
  return teamwork.team * teamwork.pitch <= target.plane_size ? ReduceRoutine::Plane
                                                             : ReduceRoutine::Cube;
}

} // namespace

ReducePlan plan_reduce(const Target& target, const ReduceProblem& problem,
                       std::string_view strategy) {
  const ReduceKnobs knobs = ReduceKnobs::parse(strategy);
  const ReducePlan ideal = plan_reduce(target, problem, strategy,
                                       target.is_cpu() ? suited_to_cpu(knobs, problem) : knobs);
  if (strategy != heuristic || target.is_cpu() || (problem.is_across() && problem.length() > 1)) {
    return ideal;
  }
  const ReduceKnobs nearest =
      ReducePlanner(target, problem, strategy, knobs).nearest_on_menu(ideal);
  return plan_reduce(target, problem, strategy, nearest);
}

ReducePlan plan_reduce(const Target& target, const ReduceProblem& problem,
                       std::string_view strategy, const ReduceKnobs& knobs) {
  return ReducePlanner(target, problem, strategy, knobs).plan();
}

std::string describe(const ReducePlan& plan, const ReduceProblem& problem, const Target& target) {
  const Teamwork& teamwork = plan.teamwork;
  std::string text =
      fmt::format("{},units={},team={},pitch={},batch={}",
                  reduce_routines.at(static_cast<std::size_t>(routine_of(teamwork, target))),
                  plan.units, teamwork.team, teamwork.pitch, teamwork.batch);
  if (teamwork.is_split) {
    const bool follows_from_depth =
        plan.workers > 1 && (plan.workers - 1) * plan.stretch < problem.steps();
    text += follows_from_depth ? fmt::format(",depth={}", plan.stretch / teamwork.team)
                               : fmt::format(",splits={}", plan.workers);
  }
  const std::int64_t cubes = plan.grid().cubes().x;
  return fmt::format("{} in {} {}, vectors of {} {} the axis", text, cubes,
                     cubes == 1 ? "cube" : "cubes", problem.lanes(),
                     problem.is_across() ? "across" : "along");
}

} // namespace kiln::detail

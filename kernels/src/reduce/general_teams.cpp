// Each team is a plan with every knob forced that the kernel is compiled for.
#include "kernels/src/reduce/general_teams.hpp"

#include "kernels/src/reduce/engine.hpp"
#include "kernels/src/reduce/knobs.hpp"

#include <kiln/runtime/layout.hpp>

#include <bit>
#include <numeric>

namespace kiln::detail {
namespace {

struct GeneralTeam {
  ReduceRoutine routine;
  std::int64_t members;
  std::int64_t pitch;
};

constexpr std::int64_t general_units = 256;
constexpr GeneralTeam lone_unit{ReduceRoutine::Unit, 1, 1};
constexpr GeneralTeam part_of_a_plane{ReduceRoutine::Plane, 4, 1};
constexpr GeneralTeam one_plane{ReduceRoutine::Plane, 32, 1};
constexpr GeneralTeam cubes_along{ReduceRoutine::Split, general_units, 1};
constexpr GeneralTeam cubes_across{ReduceRoutine::Split, 8, 32};

class GeneralTeams {
public:
  GeneralTeams(const Stream& stream, const ReduceCall& call, const GeneralTeamOptions& options)
      : stream_(stream), target_(stream.device().target()), call_(call), problem_(call.problem),
        options_(options) {}

  void launch_all() const {
    launch(one_plane);
    launch(cubes_along);
    launch(smallest());
    if (can_go_across()) {
      launch(cubes_across);
    }
  }

  void launch_fitting() const { launch(fitting()); }

private:
  /// A unit takes this many steps sooner than a team could meet.
  static constexpr std::int64_t few_steps = 16;
  /// With fewer outputs, most of a team across the axis would be idle.
  static constexpr std::int64_t least_jobs_across = 16;
  /// A team across the axis meets in shared memory, of which every GPU has enough for these.
  static constexpr std::int64_t most_job_bytes_across = 128;
  /// More partial results in flight than this would spill.
  static constexpr std::int64_t most_partial_bytes = 512;
  /// Each member of the last cube takes this many partial results at most, one after another.
  static constexpr std::int64_t most_partials = 16;
  /// Multiprocessors read at unequal rates, and the faster ones take more of the later cubes.
  static constexpr std::int64_t split_waves = 2;

  [[nodiscard]] std::int64_t wave() const {
    return std::int64_t{target_.multiprocessors} * target_.max_units_per_multiprocessor;
  }

  /// A row with a WideView has enough vectors for a few units to take whole sectors.
  [[nodiscard]] GeneralTeam smallest() const { return problem_.wide ? part_of_a_plane : lone_unit; }

  [[nodiscard]] bool can_go_across() const {
    return !problem_.wide &&
           std::int64_t{problem_.job_width()} * problem_.partial_bytes <= most_job_bytes_across;
  }

  [[nodiscard]] bool needs_no_split(const GeneralTeam& team) const {
    return problem_.steps() <= few_steps * team.members ||
           problem_.jobs() >= wave() / team.members / 4;
  }

  [[nodiscard]] GeneralTeam fitting() const {
    if (options_.is_across && problem_.jobs() >= least_jobs_across && can_go_across()) {
      return needs_no_split(lone_unit) ? lone_unit : cubes_across;
    }
    if (problem_.steps() <= few_steps * smallest().members) {
      return smallest();
    }
    return needs_no_split(one_plane) ? one_plane : cubes_along;
  }

  [[nodiscard]] std::int64_t batch() const {
    const auto room = static_cast<std::uint64_t>(most_partial_bytes /
                                                 std::lcm(problem_.lanes(), problem_.job_width()) /
                                                 problem_.partial_bytes);
    return static_cast<std::int64_t>(
        std::clamp<std::uint64_t>(std::bit_floor(room), 1, options_.most_batch));
  }

  [[nodiscard]] std::int64_t splits(const GeneralTeam& team) const {
    const std::int64_t units = std::max(problem_.jobs() * team.members, general_units);
    const std::int64_t batches = ceil_div(problem_.steps(), team.members * batch());
    return std::clamp<std::int64_t>(std::min(split_waves * wave() / units, batches), 1,
                                    most_partials * team.members);
  }

  void launch(const GeneralTeam& team) const {
    const ReduceKnobs knobs{.routine = team.routine,
                            .units = general_units,
                            .team = team.members,
                            .pitch = team.pitch,
                            .batch = batch(),
                            .splits = team.routine == ReduceRoutine::Split ? splits(team) : 1};
    launch_reduce(stream_, call_, plan_reduce(target_, problem_, general_strategy, knobs),
                  outputs_of(call_.operands));
  }

  const Stream& stream_;
  const Target& target_;
  const ReduceCall& call_;
  const ReduceProblem& problem_;
  GeneralTeamOptions options_;
};

} // namespace

void launch_general_teams(const Stream& stream, const ReduceCall& call,
                          const GeneralTeamOptions& options) {
  const GeneralTeams teams(stream, call, options);
  options.forms == Forms::All ? teams.launch_all() : teams.launch_fitting();
}

} // namespace kiln::detail

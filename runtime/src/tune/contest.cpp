// The contest has a stream of its own, since it captures, and other threads may use the caller's.
#include "runtime/src/tune/contest.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/device/tuning_journal.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/support/workers.hpp"
#include "runtime/src/tune/comparison.hpp"
#include "runtime/src/tune/race.hpp"
#include "runtime/src/tune/rotation.hpp"
#include "runtime/src/tune/trial_outputs.hpp"

#include <kiln/ir/quote.hpp>

#include <llvm/Support/MathExtras.h>

#include <cmath>

namespace kiln::detail {
namespace {

using Outcome = Trial::Outcome;

/// Each check times one call, and a candidate leaves if its best is `hopeless_factor` times the
/// leader's, plus this slack. One reading may include a pause of the host's; three hardly do.
struct CheckPass {
  TrialOutputs::Start start;
  double slack_microseconds;
};

constexpr std::array<CheckPass, 3> check_passes{{{TrialOutputs::Start::Callers, 2000},
                                                 {TrialOutputs::Start::Zeros, 100},
                                                 {TrialOutputs::Start::Pattern, 5}}};
constexpr double hopeless_factor = 2;

/// A graph lasts about this long, so that the gap between two replays hardly counts.
constexpr double graph_microseconds = 500;
constexpr std::size_t most_graph_calls = 64;

/// Two contests that ran kernels at once would disturb each other's times. They may compile at
/// once.
constinit LongMutex timing_mutex;

class Contest {
public:
  Contest(const Device& device, TuningReport& report, std::span<const Tensor> outputs,
          const AutotunerOptions& options)
      : stream_(device.new_stream()), device_(Access::state(device)), report_(report),
        outputs_(stream_, outputs, options.tolerance), least_gain_(options.least_gain) {}

  /// The launcher is only ever called on this thread. The others compile what it has asked for.
  void compile(const Autotuner::Launcher& launch) {
    announce("compiling", report_.trials.size());
    Workers workers; // A compile that fails there throws again at its launch.
    for (const Tensor& output : outputs_.tensors()) {
      workers.run([&] { comparison_kernel(output.dtype()).compile(stream_.device()); });
    }
    std::set<Program*> started;
    for (Trial& trial : report_.trials) {
      attempt(trial, [&] { enter(trial, launch); });
      for (Program* program : entrants_.back().recorded.programs()) {
        if (started.insert(program).second) {
          workers.run([this, program] { program->executable(device_.backend()); });
        }
      }
    }
  }

  void check() {
    announce("checking", entrants_.size());
    for (const CheckPass& pass : check_passes) {
      for (const Entrant& entrant : entrants_) {
        attempt(*entrant.trial, [&] { check_once(entrant, pass.start); });
      }
      remove_losers();
      // Until the last check, only the first candidate is known to be right, so it sets the pace.
      const double pace = &pass == &check_passes.back()
                              ? best_microseconds()
                              : report_.trials.front().microseconds.value_or(0);
      for (const Entrant& entrant : entrants_) {
        if (entrant.trial->microseconds > (hopeless_factor * pace) + pass.slack_microseconds) {
          entrant.trial->outcome = Outcome::Dropped;
        }
      }
      remove_losers();
    }
  }

  void time() {
    outputs_.reset(TrialOutputs::Start::Callers);
    const Rotation rotation(stream_, operands(), most_graph_calls);
    const double enough =
        std::min<double>(std::ceil(graph_microseconds / best_microseconds()), most_graph_calls);
    // Whole turns, or a replay would start on a set that the one before it has just used.
    const std::size_t calls = llvm::alignTo(static_cast<std::size_t>(enough), rotation.sets());
    std::vector<Graph> graphs;
    graphs.reserve(entrants_.size());
    for (const Entrant& entrant : entrants_) {
      graphs.push_back(stream_.capture([&] {
        for (std::size_t call = 0; call < calls; ++call) {
          outputs_.prepare_repeat(rotation.for_call(call));
          entrant.recorded.play(rotation.for_call(call));
        }
      }));
    }
    // The checks may have dropped the first candidate.
    const double least_gain = is_first(*entrants_.front().trial) ? least_gain_ : 0;
    const RaceResult result = run_race(graphs, least_gain);
    for (std::size_t i = 0; i < entrants_.size(); ++i) {
      Trial& trial = *entrants_[i].trial;
      trial.microseconds = result.seconds[i] * 1e6 / static_cast<double>(calls);
      trial.outcome =
          std::ranges::count(result.finalists, i) > 0 ? Outcome::Timed : Outcome::Dropped;
    }
    for (const auto& [duplicate, original] : duplicates_) {
      duplicate->microseconds = original->microseconds;
    }
    report_.winner =
        static_cast<std::size_t>(entrants_[result.winner].trial - report_.trials.data());
  }

private:
  /// A candidate that is still in.
  struct Entrant {
    Trial* trial;
    RecordedPlan recorded;
  };

  [[nodiscard]] bool is_first(const Trial& trial) const { return &trial == report_.trials.data(); }

  void announce(std::string_view stage, std::size_t candidates) const {
    device_.tuning_journal().announce({report_.operation, report_.key, stage, candidates});
  }

  /// An illegal address ruins the context, so no later call could tell where it came from.
  void blame_if_lost(const Error& error, std::string_view suspects) const {
    if (error.kind() == ErrorKind::DeviceLost) {
      fail(ErrorKind::DeviceLost, "while tuning {} for {} with {}: {}", quote(report_.operation),
           report_.key, suspects, error.what());
    }
  }

  /// The graphs run back to back, so any of them may have lost the device.
  RaceResult run_race(std::span<const Graph> graphs, double least_gain) const {
    try {
      return race(stream_, graphs, least_gain,
                  [&](std::size_t count) { announce("timing", count); });
    } catch (const Error& error) {
      std::string names;
      for (const Entrant& entrant : entrants_) {
        names += (names.empty() ? "" : " or ") + quote(entrant.trial->candidate);
      }
      blame_if_lost(error, "the candidate " + names);
      throw;
    }
  }

  /// An error puts the candidate out, and only the first one's ends the contest.
  template <class Work> void attempt(Trial& trial, const Work& work) {
    try {
      work();
    } catch (const Error& error) {
      blame_if_lost(error, "the candidate " + quote(trial.candidate));
      if (is_first(trial)) {
        throw;
      }
      trial = {.candidate = trial.candidate, .outcome = Outcome::Skipped, .note = error.what()};
    }
  }

  void enter(Trial& trial, const Autotuner::Launcher& launch) {
    RecordedPlan recorded(stream_, [&](const Stream& stream) {
      launch(stream, trial.candidate, outputs_.tensors());
    });
    outputs_.refuse_other_writes(recorded);
    if (is_first(trial)) {
      outputs_.learn_from(recorded);
    }
    outputs_.beware_of(recorded);
    const auto twin = std::ranges::find(
        entrants_, recorded.plan(), [](const Entrant& entrant) { return entrant.recorded.plan(); });
    if (!outputs_.are_all_written_by(recorded)) {
      trial.outcome = Outcome::Wrong;
    } else if (twin == entrants_.end()) {
      entrants_.push_back({.trial = &trial, .recorded = std::move(recorded)});
    } else {
      trial.outcome = Outcome::Duplicate;
      trial.note = twin->trial->candidate;
      duplicates_.emplace_back(&trial, twin->trial);
    }
  }

  void check_once(const Entrant& entrant, TrialOutputs::Start start) {
    Trial& trial = *entrant.trial;
    outputs_.reset(start);
    const Event before = stream_.record();
    entrant.recorded.play();
    const double microseconds = stream_.record().time_since(before).count() * 1e6;
    trial.microseconds = std::min(microseconds, trial.microseconds.value_or(microseconds));
    if (is_first(trial)) {
      outputs_.keep_as_expected();
    } else if (!outputs_.are_as_expected()) {
      trial = {.candidate = trial.candidate, .outcome = Outcome::Wrong};
    }
  }

  void remove_losers() {
    std::erase_if(entrants_,
                  [](const Entrant& entrant) { return entrant.trial->outcome != Outcome::Timed; });
  }

  [[nodiscard]] double best_microseconds() const {
    double best = HUGE_VAL;
    for (const Entrant& entrant : entrants_) {
      best = std::min(best, entrant.trial->microseconds.value_or(best));
    }
    return best;
  }

  /// All that the entrants use, but for their own allocations.
  [[nodiscard]] std::vector<Tensor> operands() const {
    std::vector<Tensor> tensors = outputs_.tensors();
    for (const Entrant& entrant : entrants_) {
      for (const RecordedPlan::Use& use : entrant.recorded.uses()) {
        tensors.push_back(use.tensor);
      }
    }
    return tensors;
  }

  Stream stream_;
  DeviceState& device_;
  TuningReport& report_;
  TrialOutputs outputs_;
  double least_gain_;
  std::vector<Entrant> entrants_;
  std::vector<std::pair<Trial*, const Trial*>> duplicates_;
};

} // namespace

TuningReport hold_contest(const Stream& stream, TuningReport blank, std::span<const Tensor> outputs,
                          const Autotuner::Launcher& launch, const AutotunerOptions& options) {
  PlanRecorder::refuse_stray_work(Access::state(stream.device()).backend());
  stream.synchronize(); // The inputs are then ready, and an earlier fault is no candidate's.
  const auto start = std::chrono::steady_clock::now();
  Contest contest(stream.device(), blank, outputs, options);
  contest.compile(launch);
  std::unique_lock lock(timing_mutex, std::defer_lock);
  if (!timing_mutex.is_held_by_caller()) { // A watcher of one contest may start another.
    lock.lock();
  }
  contest.check();
  contest.time();
  blank.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return blank;
}

} // namespace kiln::detail

// Finds the fastest of several ways to do one job, and remembers it.
#pragma once

#include <kiln/runtime/stream.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// The problems that share a winner, on one kind of device.
struct TuningKey {
  std::vector<StorageType> dtypes{};
  /// Exact. The autotuner rounds each up to a power of two.
  Dims sizes{};
  /// Whatever else decides the winner, in a word or two.
  std::string layout{};
};

/// What to do for a key that has no stored winner.
enum class Tuning : std::uint8_t {
  IfSwitchedOn, ///< Tune if the device's options say so.
  Always,
};

/// What holds for all of an Autotuner's keys.
struct AutotunerOptions {
  /// Change it when the candidates' code changes, and the stored winners go stale.
  std::string revision{};
  /// How far a float may be from the first candidate's, relative to its own magnitude plus its
  /// tensor's mean magnitude. Unset, it allows for a sum in another order.
  std::optional<double> tolerance{};
  /// The share of the first candidate's time that another must save to replace it, up to 0.5.
  double least_gain = 0.002;
};

/// An operation with its candidates. It owns the winners that it has read or found, and its copies
/// share them: keep it around. It is thread-safe.
class KILN_API Autotuner {
public:
  /// Queues one candidate's work, which writes to `outputs` and to no other tensor of the caller.
  /// If the candidate does not fit the problem, it throws before it queues anything. For
  /// tuning, it is called once on a planning stream, so it may allocate and launch but not
  /// transfer or wait.
  using Launcher = std::function<void(const Stream& stream, std::string_view candidate,
                                      std::span<const Tensor> outputs)>;

  /// The first candidate fits every problem. It answers where there is no winner.
  Autotuner(std::string operation, std::vector<std::string> candidates,
            AutotunerOptions options = {});

  [[nodiscard]] const std::vector<std::string>& candidates() const;

  /// Launches the winner, or the first candidate if there is none or it does not fit.
  void run(const Stream& stream, const TuningKey& key, std::span<const Tensor> outputs,
           const Launcher& launch, Tuning tuning = Tuning::IfSwitchedOn) const;

  /// The candidate that `run` would try first, after the same tuning. Nothing if tuning is asked
  /// for and must wait, since the stream is being captured or is for planning.
  [[nodiscard]] std::optional<std::string_view> tune(const Stream& stream, const TuningKey& key,
                                                     std::span<const Tensor> outputs,
                                                     const Launcher& launch, Tuning tuning) const;

  /// The stored winner, or else the first candidate. It never tunes.
  [[nodiscard]] std::string_view choice(const Device& device, const TuningKey& key) const;

private:
  class State;
  std::shared_ptr<State> state_;
};

/// Whether an error says that the device has only its bundles, and that they lack a kernel.
KILN_API bool is_bundle_miss(const Error& error, const Device& device);
/// Whether it says that, or that a candidate does not fit its problem. Another may then be tried.
KILN_API bool is_misfit(const Error& error, const Device& device);

/// What became of one candidate.
struct Trial {
  enum class Outcome : std::uint8_t {
    Timed,     ///< The candidate was timed to the end.
    Dropped,   ///< The candidate was plainly slower than another, so its time is rough.
    Duplicate, ///< The candidate launches just what an earlier one does, and has its time.
    Wrong,     ///< The candidate's result is not the first candidate's.
    Skipped,   ///< The candidate threw an error.
  };

  std::string candidate{};
  Outcome outcome = Outcome::Timed;
  /// For one call.
  std::optional<double> microseconds{};
  /// The earlier candidate of a duplicate, or the error of one that was skipped.
  std::string note{};
};

/// "timed", "dropped" and so on.
KILN_API std::string_view name_of(Trial::Outcome outcome);

/// How one key's winner was found.
struct TuningReport {
  std::string operation{};
  /// For people: "f32 [16384, 4096] rows".
  std::string key{};
  /// In the order of the candidates.
  std::vector<Trial> trials{};
  /// The winner's position in `trials`.
  std::size_t winner = 0;
  /// How long the tuning took, compiling included.
  double seconds = 0;
  /// Whether it came from the disk cache or a bundle.
  bool is_stored = false;
};

/// A report for each key that was tuned on this device or found on disk, in order of first use.
KILN_API std::vector<TuningReport> tuning_reports(const Device& device);

/// A stage that tuning is about to start. The texts last only for the call.
struct TuningProgress {
  std::string_view operation;
  std::string_view key;
  /// "compiling", "checking", and then "timing" for each round.
  std::string_view stage;
  /// The number of candidates that have not been dropped.
  std::size_t candidates = 0;
};

/// Has `watcher` called on whichever thread tunes for this device, in place of any earlier one.
KILN_API void watch_tuning(const Device& device,
                           std::function<void(const TuningProgress&)> watcher);

} // namespace kiln

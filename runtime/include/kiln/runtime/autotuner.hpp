// Finds the fastest of several ways to do one job, and remembers it.
#pragma once

#include <kiln/runtime/stream.hpp>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// The problems that share a winner, on one kind of device.
struct TuningKey {
  std::vector<StorageType> dtypes{};
  /// Exact. The autotuner puts them in buckets.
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
};

/// An operation with its candidates. It owns the winners that it has read or found, and its copies
/// share them: keep it around. It is thread-safe.
class KILN_API Autotuner {
public:
  /// Queues one candidate's work, which writes to `outputs` and to no other tensor of the caller.
  /// If the candidate does not fit the problem, it throws before it queues anything.
  using Launcher = std::function<void(const Stream& stream, std::string_view candidate,
                                      std::span<const Tensor> outputs)>;

  /// The first candidate fits every problem. It answers where there is no winner.
  Autotuner(std::string operation, std::vector<std::string> candidates,
            AutotunerOptions options = {});

  [[nodiscard]] const std::vector<std::string>& candidates() const;

  /// Launches the winner, or the first candidate if there is none or it does not fit.
  void run(const Stream& stream, const TuningKey& key, std::span<const Tensor> outputs,
           const Launcher& launch, Tuning tuning = Tuning::IfSwitchedOn) const;

  /// The stored winner, or else the first candidate. It never tunes.
  [[nodiscard]] std::string_view choice(const Device& device, const TuningKey& key) const;

private:
  class State;
  std::shared_ptr<State> state_;
};

} // namespace kiln

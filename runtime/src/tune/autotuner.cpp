// Finds a key's winner: in memory, else in a bundle, else on disk, else by a contest if one is
// asked for.
#include "ir/src/fail.hpp"
#include "runtime/src/compile/compiler.hpp"
#include "runtime/src/device/plan_cache.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/device/tuning_journal.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/storage.hpp"
#include "runtime/src/support/digest.hpp"
#include "runtime/src/support/locks.hpp"
#include "runtime/src/support/log.hpp"
#include "runtime/src/tune/contest.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/runtime/autotuner.hpp>
#include <kiln/runtime/profile.hpp>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/ADT/StringMap.h>

#include <bit>
#include <cmath>

namespace kiln {
namespace detail {
namespace {

/// A key may hold the hash of a user's function, so there is no end to the keys with no winner.
constexpr std::size_t most_untuned_keys = 4096;

std::int64_t bucket_of(std::int64_t size) {
  constexpr std::int64_t largest = std::int64_t{1} << 62;
  return size <= 0 ? 0
                   : std::int64_t{1} << std::bit_width(std::min<std::uint64_t>(size, largest) - 1);
}

/// Bytes that two keys share only if they share a winner. The device's serial is first.
llvm::SmallString<192> key_bytes(std::uint64_t device, const TuningKey& key) {
  llvm::SmallString<192> bytes;
  const auto add = [&](auto value) {
    bytes += llvm::StringRef(reinterpret_cast<const char*>(&value), sizeof value);
  };
  add(device);
  add(key.dtypes.size());
  std::ranges::for_each(key.dtypes, add);
  add(key.sizes.size());
  std::ranges::for_each(key.sizes, add, bucket_of);
  bytes += key.layout;
  return bytes;
}

std::string key_text(const TuningKey& key) {
  std::string text;
  for (const StorageType dtype : key.dtypes) {
    text += fmt::format("{} ", name_of(dtype));
  }
  Dims buckets;
  for (const std::int64_t size : key.sizes) {
    buckets.push_back(bucket_of(size));
  }
  return text + to_string(buckets) + (key.layout.empty() ? "" : " ") + key.layout;
}

/// A device that has only bundles could not compile the candidates.
bool can_tune(const DeviceState& device) {
  return device.backend().info().is_timed && !device.compiler().has_only_bundles();
}

/// On disk, a winner holds only for one model of GPU and one build of NVRTC.
std::string key_on_disk(const DeviceState& device, const std::string& name) {
  return digest({name, device.backend().identity()});
}

/// Launches all the work's kernels, or if the bundles lack one, none.
void launch_whole(const Stream& stream, const Plan::Work& work) {
  if (Access::state(stream.device()).compiler().has_only_bundles()) {
    PlanRecorder::record(stream, {}, work, {.purpose = PlanRecorder::Purpose::Contest});
  }
  work(stream);
}

/// The outputs of a call that has none yet get memory for a contest.
std::vector<Tensor> with_memory(const Stream& stream, std::span<const Tensor> outputs) {
  std::vector<Tensor> real(outputs.begin(), outputs.end());
  for (Tensor& output : real) {
    if (Access::storage(output)->is_placeholder()) {
      const Reach reach = Access::reach(output);
      output = stream.zeros(output.dtype(), {reach.size()})
                   .view(output.shape(), output.strides(), -reach.begin);
    }
  }
  return real;
}

} // namespace
} // namespace detail

class Autotuner::State final : public detail::DeviceObserver,
                               public std::enable_shared_from_this<State> {
public:
  State(std::string operation, std::vector<std::string> candidates, AutotunerOptions options)
      : operation_(std::move(operation)), candidates_(std::move(candidates)),
        options_(std::move(options)) {
    if (candidates_.empty() || !(options_.tolerance.value_or(0) >= 0)) {
      fail(ErrorKind::InvalidArgument,
           "the autotuner of {} needs at least one candidate, and a tolerance from 0 up",
           quote(operation_));
    }
    // A contest drops what takes twice the best time, whatever the gain.
    if (std::isnan(options_.least_gain) || options_.least_gain < 0 || options_.least_gain > 0.5) {
      fail(ErrorKind::InvalidArgument,
           "the autotuner of {} needs a least gain from 0 to 0.5, not {}", quote(operation_),
           options_.least_gain);
    }
  }

  [[nodiscard]] const std::vector<std::string>& candidates() const { return candidates_; }

  [[nodiscard]] bool has_choice(const detail::DeviceState& device) const {
    return (detail::can_tune(device) || !device.compiler().bundled_winners().empty()) &&
           !device.options().deterministic && candidates_.size() > 1;
  }

  /// Only the first call for a key looks on disk.
  std::optional<std::size_t> stored_winner(const detail::DeviceState& device,
                                           const TuningKey& key) {
    const std::optional<Winner> known = recall(device, key);
    return known ? *known : remember(device, key, load(device, key));
  }

  std::size_t tune(const Stream& stream, const TuningKey& key, std::span<const Tensor> outputs,
                   const Launcher& launch) {
    const detail::DeviceState& device = detail::Access::state(stream.device());
    const detail::KeyedLock lock(winner_name(device, key));
    // Another thread or process may have tuned it since the first look.
    Winner winner = stored_winner(device, key);
    winner = winner ? winner : load(device, key);
    winner = winner ? winner : find_winner(stream, key, outputs, launch);
    return remember(device, key, winner).value_or(0);
  }

  void forget(std::uint64_t device) override {
    const llvm::StringRef serial(reinterpret_cast<const char*>(&device), sizeof device);
    const std::scoped_lock lock(mutex_);
    erase_winners([&](const auto& entry) { return entry.getKey().starts_with(serial); });
  }

private:
  /// A position among the candidates, if the key has been tuned.
  using Winner = std::optional<std::size_t>;

  std::optional<Winner> recall(const detail::DeviceState& device, const TuningKey& key) {
    const auto bytes = detail::key_bytes(device.serial(), key);
    const std::shared_lock lock(mutex_);
    const auto found = winners_.find(bytes);
    return found == winners_.end() ? std::nullopt : std::optional<Winner>(found->getValue());
  }

  /// A key keeps its first winner, so that its results keep their bits.
  Winner remember(const detail::DeviceState& device, const TuningKey& key, Winner winner) {
    device.add_observer(shared_from_this());
    // Plans that were made without the winner are dropped once it can be found.
    const auto forget_plans = llvm::make_scope_exit([&] {
      if (winner.value_or(0) != 0) {
        device.plans().clear();
      }
    });
    const std::scoped_lock lock(mutex_);
    if (!winner && ++untuned_keys_ % detail::most_untuned_keys == 0) {
      erase_winners([](const auto& entry) { return !entry.getValue(); });
    }
    Winner& kept = winners_[detail::key_bytes(device.serial(), key)];
    return kept = kept ? kept : winner;
  }

  template <class Condition> void erase_winners(const Condition& condition) {
    for (auto& entry : llvm::make_early_inc_range(winners_)) {
      if (condition(entry)) {
        winners_.erase(entry.getKey());
      }
    }
  }

  [[nodiscard]] TuningReport blank_report(const TuningKey& key) const {
    TuningReport report{.operation = operation_, .key = detail::key_text(key)};
    for (const std::string& candidate : candidates_) {
      report.trials.push_back({.candidate = candidate});
    }
    return report;
  }

  /// A hash of all that a winner depends on, so a stale one is never found.
  [[nodiscard]] std::string winner_name(const detail::DeviceState& device,
                                        const TuningKey& key) const {
    std::string name =
        detail::digest({operation_, detail::key_text(key), options_.revision,
                        fmt::format("{} {}", options_.tolerance.value_or(-1), options_.least_gain),
                        device.backend().info().target.name()});
    for (const std::string& candidate : candidates_) {
      name = detail::digest({name, candidate});
    }
    return name;
  }

  [[nodiscard]] Winner load(const detail::DeviceState& device, const TuningKey& key) const {
    const std::string name = winner_name(device, key);
    const auto& bundled = device.compiler().bundled_winners();
    std::optional<detail::StoredWinner> stored;
    if (bundled.contains(name)) {
      stored = bundled.at(name);
    } else if (detail::can_tune(device)) {
      stored =
          detail::load_winner(device.compiler().disk_cache(), detail::key_on_disk(device, name));
    }
    if (!stored || stored->report.trials.size() != candidates_.size()) {
      return std::nullopt;
    }
    // A file has these only as far as they are UTF-8.
    stored->report.operation = operation_;
    stored->report.key = detail::key_text(key);
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      stored->report.trials[i].candidate = candidates_[i];
    }
    return adopt(device, *stored, bundled.contains(name) ? "from a bundle" : "from disk");
  }

  [[nodiscard]] std::size_t find_winner(const Stream& stream, const TuningKey& key,
                                        std::span<const Tensor> outputs,
                                        const Launcher& launch) const {
    const detail::DeviceState& device = detail::Access::state(stream.device());
    const ProfileRange range("tune", operation_);
    const Target& target = stream.device().target();
    try {
      const detail::StoredWinner winner{
          .name = winner_name(device, key),
          .architecture = target.name(),
          .multiprocessors = target.multiprocessors,
          .report = detail::hold_contest(stream, blank_report(key),
                                         detail::with_memory(stream, outputs), launch, options_)};
      detail::store_winner(device.compiler().disk_cache(), detail::key_on_disk(device, winner.name),
                           winner);
      return adopt(device, winner, fmt::format("by tuning for {:.2f} s", winner.report.seconds));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::OutOfMemory) {
        throw;
      }
      // The call itself needs less memory than a contest. Only this process gives up on the key.
      detail::log_event("did not tune {} for {}: {}", quote(operation_), detail::key_text(key),
                        error.what());
      return 0;
    }
  }

  [[nodiscard]] std::size_t adopt(const detail::DeviceState& device,
                                  const detail::StoredWinner& winner, std::string_view how) const {
    const TuningReport& report = winner.report;
    detail::log_event("chose {} for {} of {}, {}", quote(candidates_[report.winner]),
                      quote(operation_), report.key, how);
    device.tuning_journal().add(winner);
    return report.winner;
  }

  std::string operation_;
  std::vector<std::string> candidates_;
  AutotunerOptions options_;
  detail::SharedMutex mutex_;
  llvm::StringMap<Winner> winners_;
  std::size_t untuned_keys_ = 0;
};

Autotuner::Autotuner(std::string operation, std::vector<std::string> candidates,
                     AutotunerOptions options)
    : state_(std::make_shared<State>(std::move(operation), std::move(candidates),
                                     std::move(options))) {}

const std::vector<std::string>& Autotuner::candidates() const { return state_->candidates(); }

std::optional<std::string_view> Autotuner::tune(const Stream& stream, const TuningKey& key,
                                                std::span<const Tensor> outputs,
                                                const Launcher& launch, Tuning tuning) const {
  const detail::DeviceState& device = detail::Access::state(stream.device());
  const std::optional<std::size_t> winner =
      state_->has_choice(device) ? state_->stored_winner(device, key) : 0;
  if (winner || !detail::can_tune(device) ||
      (tuning != Tuning::Always && !device.options().autotune)) {
    return candidates()[winner.value_or(0)];
  }
  const detail::StreamState& state = detail::Access::state(stream);
  if (state.recorder() != nullptr) {
    state.recorder()->note_awaited_tuning();
  }
  if (state.recorder() != nullptr || state.queue().is_capturing()) {
    return std::nullopt;
  }
  return candidates()[state_->tune(stream, key, outputs, launch)];
}

void Autotuner::run(const Stream& stream, const TuningKey& key, std::span<const Tensor> outputs,
                    const Launcher& launch, Tuning tuning) const {
  const std::string_view first = candidates().front();
  const std::string_view winner = tune(stream, key, outputs, launch, tuning).value_or(first);
  if (winner != first) {
    try {
      const auto work = [&](const Stream& on) { launch(on, winner, outputs); };
      detail::launch_whole(stream, std::cref(work));
      // A bundle needs the first candidate too, for the problems that the winner does not fit.
      if (!detail::Access::state(stream.device()).compiler().is_building()) {
        return;
      }
    } catch (const Error& error) {
      if (!is_misfit(error, stream.device())) {
        throw;
      }
    }
  }
  launch(stream, first, outputs);
}

bool is_misfit(const Error& error, const Device& device) {
  return error.kind() == ErrorKind::InvalidArgument || error.kind() == ErrorKind::InvalidLaunch ||
         is_bundle_miss(error, device);
}

bool is_bundle_miss(const Error& error, const Device& device) {
  return detail::Access::state(device).compiler().has_only_bundles() &&
         (error.kind() == ErrorKind::NotInBundle || error.kind() == ErrorKind::Unavailable);
}

std::string_view Autotuner::choice(const Device& device, const TuningKey& key) const {
  const detail::DeviceState& state = detail::Access::state(device);
  return candidates()[state_->has_choice(state) ? state_->stored_winner(state, key).value_or(0)
                                                : 0];
}

} // namespace kiln

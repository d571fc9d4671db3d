// What a device tells of its tuning.
#pragma once

#include <kiln/runtime/autotuner.hpp>

#include <mutex>

namespace kiln::detail {

/// It is thread-safe.
class TuningJournal {
public:
  using Watcher = std::function<void(const TuningProgress&)>;

  /// Replaces any earlier report for the same operation and key.
  void add(TuningReport report);
  [[nodiscard]] std::vector<TuningReport> reports() const;

  void watch(Watcher watcher);
  void announce(const TuningProgress& progress) const;

private:
  mutable std::mutex mutex_;
  std::vector<TuningReport> reports_;
  Watcher watcher_;
};

} // namespace kiln::detail

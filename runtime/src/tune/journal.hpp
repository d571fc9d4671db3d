// What a device tells of its tuning.
#pragma once

#include "runtime/src/tune/stored_winner.hpp"

#include <mutex>

namespace kiln::detail {

/// It is thread-safe.
class TuningJournal {
public:
  using Watcher = std::function<void(const TuningProgress&)>;

  /// Replaces any earlier one for the same operation and key.
  void add(StoredWinner winner);
  [[nodiscard]] std::vector<StoredWinner> winners() const;

  void watch(Watcher watcher);
  void announce(const TuningProgress& progress) const;

private:
  mutable std::mutex mutex_;
  std::vector<StoredWinner> winners_;
  Watcher watcher_;
};

} // namespace kiln::detail

// What a device tells of its tuning.
#pragma once

#include "runtime/src/store/stored_winner.hpp"
#include "runtime/src/support/locks.hpp"

namespace kiln::detail {

/// A device's tuning winners, and its watcher. It is thread-safe.
class TuningJournal {
public:
  using Watcher = std::function<void(const TuningProgress&)>;

  /// Replaces any earlier one for the same operation and key.
  void add(StoredWinner winner);
  [[nodiscard]] std::vector<StoredWinner> winners() const;

  void watch(Watcher watcher);
  void announce(const TuningProgress& progress) const;

private:
  mutable Mutex mutex_;
  std::vector<StoredWinner> winners_;
  /// Copying or destroying one runs the user's code, which the lock must not cover.
  std::shared_ptr<const Watcher> watcher_;
};

} // namespace kiln::detail

// A device's recent plans.
#pragma once

#include "runtime/src/support/locks.hpp"

#include <llvm/ADT/StringMap.h>

#include <deque>

namespace kiln::detail {

struct PlanData;

/// The cache evicts the oldest plan first, so a hit writes nothing. It is thread-safe.
class PlanCache {
public:
  static constexpr std::size_t most_plans = 1024;

  /// Null if there is none.
  [[nodiscard]] std::shared_ptr<const PlanData> find(llvm::StringRef key) {
    const std::shared_lock lock(mutex_);
    return plans_.lookup(key);
  }

  /// How often it has been cleared.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }

  /// Drops the plan if its making began in an earlier generation.
  void add(llvm::StringRef key, std::shared_ptr<const PlanData> plan, std::uint64_t generation) {
    std::shared_ptr<const PlanData> evicted; // Dropping it may unload code, so not under the lock.
    const std::scoped_lock lock(mutex_);
    if (generation != generation_ || plans_.contains(key)) {
      return;
    }
    oldest_first_.push_back(plans_.try_emplace(key, std::move(plan)).first->getKey());
    if (oldest_first_.size() > most_plans) {
      const auto oldest = plans_.find(oldest_first_.front());
      evicted = std::move(oldest->getValue());
      plans_.erase(oldest);
      oldest_first_.pop_front();
    }
  }

  void clear() {
    llvm::StringMap<std::shared_ptr<const PlanData>> dropped;
    const std::scoped_lock lock(mutex_);
    dropped.swap(plans_);
    oldest_first_.clear();
    ++generation_;
  }

private:
  SharedMutex mutex_;
  llvm::StringMap<std::shared_ptr<const PlanData>> plans_;
  std::deque<llvm::StringRef> oldest_first_;
  std::atomic<std::uint64_t> generation_ = 0;
};

} // namespace kiln::detail

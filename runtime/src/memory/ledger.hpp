// Counts the memory that a device's tensors hold, and keeps it under the user's limit.
#pragma once

#include "runtime/src/support/weak_map.hpp"

#include <atomic>
#include <cstddef>
#include <limits>
#include <string>

namespace kiln::detail {

/// What holds memory only to save time.
class Reclaimable {
public:
  /// Frees it, and says whether there was any.
  virtual bool reclaim() = 0;

protected:
  ~Reclaimable() = default;
};

class Ledger {
public:
  static constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

  explicit Ledger(std::string device) : device_(std::move(device)) {}

  /// The device's name.
  [[nodiscard]] const std::string& device() const { return device_; }
  [[nodiscard]] std::size_t in_use() const { return in_use_; }
  void set_limit(std::size_t bytes) { limit_ = bytes; }

  /// Throws, and counts nothing, if that would pass the limit.
  void charge(std::size_t bytes);
  void refund(std::size_t bytes) { in_use_ -= bytes; }

  void add_reclaimable(const std::shared_ptr<Reclaimable>& holder) { reclaimables_.add(holder); }
  void remove_reclaimable(const Reclaimable& holder) { reclaimables_.remove(&holder); }
  /// Has each of those free its memory, and says whether any did.
  bool reclaim();

private:
  WeakSet<Reclaimable> reclaimables_;
  std::string device_;
  std::atomic<std::size_t> in_use_ = 0;
  std::atomic<std::size_t> limit_ = no_limit;
};

} // namespace kiln::detail

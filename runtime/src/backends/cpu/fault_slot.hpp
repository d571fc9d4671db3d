// Where the cubes of a checked kernel leave a fault.
#pragma once

#include "runtime/src/memory/faults.hpp"

namespace kiln::detail::cpu {

/// Kernels have ended when their launch returns, so it is in use only once it has had a fault.
class HostFaultSlot final : public FaultSlot {
public:
  /// Call before each launch.
  void set_offset(StreamPosition offset) { offset_ = offset; }

  [[nodiscard]] bool is_full() const { return is_full_; }

  void offer(Error fault) {
    const std::scoped_lock lock(mutex_);
    if (!report_) {
      report_ = Report{.error = std::move(fault), .offset = offset_};
      is_full_ = true;
      set_in_use();
    }
  }

  std::optional<Report> take() override {
    const std::scoped_lock lock(mutex_);
    is_full_ = false;
    return std::exchange(report_, std::nullopt);
  }

private:
  StreamPosition offset_ = 0;
  Mutex mutex_;
  std::optional<Report> report_;
  std::atomic<bool> is_full_ = false;
};

} // namespace kiln::detail::cpu

// Where the cubes of a checked kernel leave a fault.
#pragma once

#include "runtime/src/faults.hpp"

namespace kiln::detail::cpu {

/// Kernels have ended when their launch returns, so it is in use only while it holds a fault.
class HostFaultSlot final : public FaultSlot {
public:
  [[nodiscard]] bool is_in_use() const override { return is_full_; }

  void offer(Error fault) {
    const std::scoped_lock lock(mutex_);
    if (!fault_) {
      fault_ = std::move(fault);
      is_full_ = true;
    }
  }

  std::optional<Error> take() override {
    const std::scoped_lock lock(mutex_);
    is_full_ = false;
    return std::exchange(fault_, std::nullopt);
  }

private:
  Mutex mutex_;
  std::optional<Error> fault_;
  std::atomic<bool> is_full_ = false;
};

} // namespace kiln::detail::cpu

// Where a checked kernel's fault waits to be thrown.
#pragma once

#include <kiln/ir/error.hpp>

#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

namespace kiln::detail::cpu {

/// Like a GPU, it keeps one fault at a time.
class FaultSlot {
public:
  [[nodiscard]] bool is_taken() const { return is_taken_; }

  void offer(Error fault) {
    const std::scoped_lock lock(mutex_);
    if (!fault_) {
      fault_ = std::move(fault);
      is_taken_ = true;
    }
  }

  /// Throws the fault, if there is one, and makes room for the next.
  void check() {
    const std::scoped_lock lock(mutex_);
    is_taken_ = false;
    if (const std::optional<Error> fault = std::exchange(fault_, std::nullopt)) {
      throw Error(*fault);
    }
  }

private:
  std::mutex mutex_;
  std::optional<Error> fault_;
  std::atomic<bool> is_taken_ = false;
};

} // namespace kiln::detail::cpu

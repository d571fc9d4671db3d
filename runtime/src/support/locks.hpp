// The locks of everything that a forked child may use. Only the cuda back end and batch kernels,
// which refuse such a child, take the standard library's.
#pragma once

#include "runtime/src/support/fork.hpp"

#include <atomic>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <utility>

namespace kiln::detail {

/// For short work. Its holder delays a fork, and so keeps the rules of `ForkDelay`.
template <class Standard> class ShortMutex {
public:
  void lock() {
    ForkDelay::begin();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    ForkDelay::end();
  }
  void lock_shared() {
    ForkDelay::begin();
    mutex_.lock_shared();
  }
  void unlock_shared() {
    mutex_.unlock_shared();
    ForkDelay::end();
  }

private:
  Standard mutex_;
};

using Mutex = ShortMutex<std::mutex>;
using SharedMutex = ShortMutex<std::shared_mutex>;

/// For work of any length. In a forked child, it is free if its holder was left behind. So what it
/// guards must change only under a `ForkDelay`, or be mended after `take_interruption`.
class LongMutex {
public:
  void lock() {
    if (ThreadSerial none = 0; !holder_.compare_exchange_strong(none, this_thread_serial())) {
      wait_and_lock();
    }
  }
  /// It has no fence, which after a launch would wait for the driver's writes to the GPU. So it may
  /// miss a thread that has just begun to wait, and waiters look again each millisecond.
  void unlock() {
    holder_.store(0, std::memory_order_release);
    if (waiters_.load(std::memory_order_relaxed) > 0) {
      wake_one();
    }
  }

  [[nodiscard]] ThreadSerial holder() const { return holder_; }
  [[nodiscard]] bool is_held_by_caller() const { return holder_ == this_thread_serial(); }
  /// For the holder: whether a fork has cut an earlier holder short since this was last asked.
  [[nodiscard]] bool take_interruption() { return std::exchange(was_interrupted_, false); }

private:
  void wait_and_lock();
  void wake_one();

  std::atomic<ThreadSerial> holder_ = 0;
  std::atomic<int> waiters_ = 0;
  bool was_interrupted_ = false;
};

/// While it lives, no other in the process has its key. So threads wait for each other only over
/// the same job.
class KeyedLock {
public:
  explicit KeyedLock(const std::string& key);

private:
  std::shared_ptr<LongMutex> mutex_;
  std::scoped_lock<LongMutex> lock_;
};

/// A value that the first caller makes while the others wait. If making it throws, or a fork cuts
/// it short, the next caller tries again.
template <class T> class Lazy {
public:
  template <class Make> const T& get(const Make& make) {
    if (!is_ready_.load(std::memory_order_acquire)) {
      const std::scoped_lock lock(mutex_);
      if (!is_ready_) {
        T made = make();
        const ForkDelay delay;
        value_ = std::move(made);
        is_ready_ = true;
      }
    }
    return value_;
  }

private:
  std::atomic<bool> is_ready_ = false;
  LongMutex mutex_;
  T value_{};
};

} // namespace kiln::detail

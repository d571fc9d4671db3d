// The waits of a LongMutex, and the mutex of each key.
#include "runtime/src/support/locks.hpp"

#include "runtime/src/support/weak_map.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace kiln::detail {
namespace {

/// It exists while some thread holds it or waits for it.
std::shared_ptr<LongMutex> mutex_for_key(const std::string& key) {
  static auto& mutexes = *new WeakMap<std::string, LongMutex>;
  return mutexes.add(key, std::make_shared<LongMutex>());
}

} // namespace

void LongMutex::wait_and_lock() {
  constexpr timespec patience{.tv_sec = 0, .tv_nsec = 1'000'000};
  ++waiters_;
  ThreadSerial holder = 0;
  while (!holder_.compare_exchange_strong(holder, this_thread_serial())) {
    if (holder != 0 && !is_left_behind(holder)) {
      syscall(SYS_futex, &holder_, FUTEX_WAIT_PRIVATE, std::exchange(holder, 0), &patience);
    }
  }
  --waiters_;
  was_interrupted_ = was_interrupted_ || holder != 0;
}

void LongMutex::wake_one() { syscall(SYS_futex, &holder_, FUTEX_WAKE_PRIVATE, 1); }

KeyedLock::KeyedLock(const std::string& key) : mutex_(mutex_for_key(key)), lock_(*mutex_) {}

} // namespace kiln::detail

// A key's mutex exists while some thread holds it or waits for it.
#include "runtime/src/support/locks.hpp"

#include "runtime/src/support/weak_map.hpp"

namespace kiln::detail {
namespace {

std::shared_ptr<LongMutex> mutex_for_key(const std::string& key) {
  static auto& mutexes = *new WeakMap<std::string, LongMutex>;
  return mutexes.add(key, std::make_shared<LongMutex>());
}

} // namespace

KeyedLock::KeyedLock(const std::string& key) : mutex_(mutex_for_key(key)), lock_(*mutex_) {}

} // namespace kiln::detail

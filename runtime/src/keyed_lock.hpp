// A lock for each of many jobs, so that threads wait for each other only over the same one.
#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <string>

namespace kiln::detail {

/// While it lives, no other in the process has its key.
class KeyedLock {
public:
  explicit KeyedLock(std::string key) : key_(std::move(key)) {
    std::unique_lock lock(table_.mutex);
    table_.released.wait(lock, [&] { return table_.held.insert(key_).second; });
  }
  KeyedLock(const KeyedLock&) = delete;
  KeyedLock& operator=(const KeyedLock&) = delete;
  ~KeyedLock() {
    const std::scoped_lock lock(table_.mutex);
    table_.held.erase(key_);
    table_.released.notify_all();
  }

private:
  struct Table {
    std::mutex mutex;
    std::condition_variable released;
    std::set<std::string> held;
  };

  static Table& shared_table() {
    static auto& table = *new Table;
    return table;
  }

  Table& table_ = shared_table();
  std::string key_;
};

} // namespace kiln::detail

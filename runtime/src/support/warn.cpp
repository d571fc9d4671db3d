// Warnings go to standard error.
#include "runtime/src/support/warn.hpp"

#include "runtime/src/support/locks.hpp"

#include <cstdio>
#include <set>

namespace kiln::detail {

void warn(const std::string& message) {
  std::fputs(("kiln: warning: " + message + '\n').c_str(), stderr);
}

void warn_unless_said(const std::string& message) {
  static auto& mutex = *new Mutex;
  static auto& said = *new std::set<std::string>;
  std::unique_lock lock(mutex);
  const bool is_new = said.insert(message).second;
  lock.unlock();
  if (is_new) {
    warn(message);
  }
}

} // namespace kiln::detail

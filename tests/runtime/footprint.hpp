// What the process holds, as the system counts it.
#pragma once

#include <cstdint>
#include <fstream>
#include <string>

namespace kiln::test {

/// A line of /proc/self/status, such as "VmRSS:".
inline std::int64_t status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  std::int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes << 10;
}

inline std::int64_t count_mappings() {
  std::ifstream maps("/proc/self/maps");
  std::int64_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    ++count;
  }
  return count;
}

} // namespace kiln::test

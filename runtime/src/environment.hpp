// Reads Kiln's settings from the environment.
#pragma once

#include <cstdlib>
#include <string>

namespace kiln::detail {

/// Empty if the variable is unset.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// Whether the variable is set to anything but "" or "0".
inline bool is_switched_on(const char* name) {
  const std::string value = environment(name);
  return !value.empty() && value != "0";
}

} // namespace kiln::detail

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

} // namespace kiln::detail

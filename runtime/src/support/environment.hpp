// Reads Kiln's settings from the environment.
#pragma once

#include "ir/src/fail.hpp"

#include <kiln/ir/quote.hpp>

#include <cstdlib>
#include <string>

namespace kiln::detail {

/// Empty if the variable is unset.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// A path with its leading `~` expanded, which only a shell would have done.
inline std::string with_home(const std::string& path) {
  return path == "~" || path.starts_with("~/") ? environment("HOME") + path.substr(1) : path;
}

/// Whether the variable is "1". Throws unless it is that, "0" or empty.
inline bool is_switched_on(const char* name) {
  const std::string value = environment(name);
  if (!value.empty() && value != "0" && value != "1") {
    fail(ErrorKind::InvalidArgument, "{} is {}; set it to 1 for on, or 0 for off", name,
         quote(value));
  }
  return value == "1";
}

} // namespace kiln::detail

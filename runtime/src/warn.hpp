// Tells the user of something that does not stop the work.
#pragma once

#include <cstdio>
#include <string>

namespace kiln::detail {

inline void warn(const std::string& message) {
  std::fputs(("kiln: warning: " + message + '\n').c_str(), stderr);
}

} // namespace kiln::detail

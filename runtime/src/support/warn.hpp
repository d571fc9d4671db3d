// Tells the user of something that does not stop the work.
#pragma once

#include <string>

namespace kiln::detail {

void warn(const std::string& message);

/// Warns once in the process for each text.
void warn_unless_said(const std::string& message);

} // namespace kiln::detail

// Keeps users' names as text wherever Kiln writes them.
#pragma once

#include <string>
#include <string_view>

namespace kiln::detail {

/// `text` in double quotes on one line: quotes and backslashes get a backslash, and control
/// characters and bytes that are not UTF-8 become `\xNN`.
std::string quote(std::string_view text);

} // namespace kiln::detail

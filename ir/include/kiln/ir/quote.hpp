// Keeps users' names as text wherever Kiln writes them.
#pragma once

#include <kiln/ir/export.hpp>

#include <string>
#include <string_view>

namespace kiln {

/// `text` in double quotes on one line: quotes and backslashes get a backslash, and control
/// characters and bytes that are not UTF-8 become `\xNN`.
KILN_API std::string quote(std::string_view text);

} // namespace kiln

// Errors that show their place in a text.
#pragma once

#include <kiln/ir/error.hpp>

#include <string_view>

namespace kiln::detail {

/// Throws an InvalidKernel error that gives the file, the line and the column of `culprit`, and
/// then that line of `text` with a caret. `culprit` is a part of `text`, on the line `at`.
[[noreturn]] void fail_in_text(std::string_view text, std::string_view culprit, Location at,
                               std::string_view message);

} // namespace kiln::detail

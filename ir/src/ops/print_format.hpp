// The format of a `print`.
#pragma once

#include "ir/src/function.hpp"

#include <string>
#include <vector>

namespace kiln::detail {

/// The texts before, between and after the `{}` of a format, with `{{` and `}}` as single braces.
/// Throws for any other brace.
std::vector<std::string> split_print_format(const Instruction& print);

} // namespace kiln::detail

// The options that only some operations take.
#pragma once

#include "arguments.hpp"

#include <string>
#include <string_view>
#include <vector>

namespace kiln::cli {

/// Whole numbers joined by commas. Throws UsageError if the text is anything else.
Dims parse_axes(std::string_view text);

/// A finite number that is not negative. Throws UsageError if the text is anything else.
double parse_eps(std::string_view text);

/// Throws UsageError if none has that name.
ops::Activation parse_activation(std::string_view name);

/// Those that the operation takes, as the command line spells them.
std::vector<std::string> options_of(const ops::Operation& operation);

/// Throws UsageError if the arguments have one that is not among `taken`.
void refuse_other_options(const Arguments& arguments, std::string_view subject,
                          const std::vector<std::string>& taken);

} // namespace kiln::cli

// The options that only some operations take.
#pragma once

#include "arguments.hpp"

#include <string>
#include <string_view>
#include <vector>

namespace kiln::cli {

/// Whole numbers joined by commas. Throws UsageError if the text is anything else.
Dims parse_axes(std::string_view text);

/// The same for `flag`, which takes one number for all the spatial axes, or one for each.
Dims parse_spatial(std::string_view flag, std::string_view text);

/// One whole number. Throws UsageError if the text is anything else.
std::int64_t parse_groups(std::string_view text);

/// "nchw" or "nhwc". Throws UsageError if the name is anything else.
ops::ConvLayout parse_layout(std::string_view name);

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

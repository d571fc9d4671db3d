// The options that only some operations take. Their tables say which, and how each is read.
#pragma once

#include "arguments.hpp"

#include <string>
#include <string_view>
#include <vector>

namespace kiln::cli {

/// "--out-dtype" for "out_dtype".
std::string flag_of(std::string_view option);

/// Those that the operation takes, as the command line spells them.
std::vector<std::string> flags_of(const ops::Operation& operation);

bool takes_tensors(const ops::OptionInfo& option);

/// Throws UsageError: the subject does not take this flag, but those of the table.
[[noreturn]] void refuse_option(std::string_view flag, std::string_view subject,
                                const std::vector<ops::OptionInfo>& table);

/// The row of an option that was given. Throws UsageError if the table has none, or if the text is
/// not of its type.
const ops::OptionInfo& checked_option(const GivenOption& given, std::string_view subject,
                                      const std::vector<ops::OptionInfo>& table);

} // namespace kiln::cli

// Holds the options on a command line against an operation's table.
#include "operation_options.hpp"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>

namespace kiln::cli {
namespace {

std::vector<std::string> flags_in(const std::vector<ops::OptionInfo>& table) {
  const auto flags =
      llvm::map_range(table, [](const ops::OptionInfo& option) { return flag_of(option.name); });
  return {flags.begin(), flags.end()};
}

} // namespace

std::string flag_of(std::string_view option) {
  std::string flag = fmt::format("--{}", option);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::vector<std::string> flags_of(const ops::Operation& operation) {
  return flags_in(operation.options());
}

bool takes_tensors(const ops::OptionInfo& option) {
  return option.type == ops::OptionType::Tensor || option.type == ops::OptionType::Tensors;
}

void refuse_option(std::string_view flag, std::string_view subject,
                   const std::vector<ops::OptionInfo>& table) {
  throw UsageError(fmt::format(
      "{} takes no {}; {}", subject, flag,
      table.empty() ? "drop it" : fmt::format("it takes {}", fmt::join(flags_in(table), ", "))));
}

const ops::OptionInfo& checked_option(const GivenOption& given, std::string_view subject,
                                      const std::vector<ops::OptionInfo>& table) {
  const auto found = std::ranges::find(table, given.name, &ops::OptionInfo::name);
  if (found == table.end()) {
    refuse_option(flag_of(given.name), subject, table);
  }
  try {
    if (!takes_tensors(*found) && found->type != ops::OptionType::Function) {
      static_cast<void>(found->convert(given.text, flag_of(given.name)));
    }
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return *found;
}

} // namespace kiln::cli

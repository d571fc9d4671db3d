// Ends a subcommand with a message and exit status 1.
#pragma once

#include <kiln/ir/error.hpp>

#include <fmt/core.h>

#include <utility>

namespace kiln::cli {

template <class... Values>
[[noreturn]] void fail(fmt::format_string<Values...> format, Values&&... values) {
  throw Error(ErrorKind::InvalidArgument, fmt::format(format, std::forward<Values>(values)...));
}

} // namespace kiln::cli

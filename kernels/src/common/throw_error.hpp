// Formats an Error's message. The public headers leave that to their users, so as to need no fmt.
#pragma once

#include <kiln/ir/error.hpp>

#include <fmt/core.h>

#include <utility>

namespace kiln {

template <class... Args>
[[noreturn]] void throw_error(ErrorKind kind, Location at, fmt::format_string<Args...> format,
                              Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...), at);
}

template <class... Args>
[[noreturn]] void throw_error(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(kind, Location{}, format, std::forward<Args>(args)...);
}

} // namespace kiln

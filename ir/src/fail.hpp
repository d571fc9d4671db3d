// Throws an Error with a formatted message.
#pragma once

#include <kiln/ir/error.hpp>

#include <fmt/core.h>

#include <utility>

namespace kiln {

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, Location at, fmt::format_string<Args...> format,
                       Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...), at);
}

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  fail(kind, Location{}, format, std::forward<Args>(args)...);
}

} // namespace kiln

// Checks on texts, and on the errors that Kiln throws.
#pragma once

#include <kiln/ir/error.hpp>

#include <doctest/doctest.h>

#include <functional>
#include <string>
#include <string_view>

namespace kiln::test {

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Checks that `action` throws an Error of that kind whose message has `part`. Gives the line
/// that the error blames.
inline Location check_error(ErrorKind kind, const std::string& part,
                            const std::function<void()>& action,
                            Location at = Location::current()) {
  INFO("checked at ", to_string(at), ", for: ", part);
  try {
    action();
  } catch (const Error& error) {
    INFO("the message is: ", std::string(error.what()));
    CHECK(error.kind() == kind);
    CHECK(contains(error.what(), part));
    return error.location();
  }
  FAIL_CHECK("nothing was thrown");
  return {};
}

/// "file.cpp:14" for the line after the call.
inline std::string next_line(Location at = Location::current()) {
  return to_string(Location{.file = at.file, .line = at.line + 1});
}

} // namespace kiln::test

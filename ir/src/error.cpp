// Puts an error's line in front of its message.
#include <kiln/ir/error.hpp>

#include <fmt/core.h>

#include <string_view>

namespace kiln {
namespace {

std::string compose(ErrorKind kind, const std::string& message, Location location) {
  return fmt::format("{}{}{}", location.file != nullptr ? to_string(location) + ": " : "",
                     kind == ErrorKind::Internal ? "a bug in Kiln, please report it: " : "",
                     message);
}

} // namespace

std::string to_string(Location location) {
  if (location.file == nullptr) {
    return "an unknown line";
  }
  const std::string_view path = location.file;
  return fmt::format("{}:{}", path.substr(path.rfind('/') + 1), location.line);
}

Error::Error(ErrorKind kind, const std::string& message, Location location)
    : std::runtime_error(compose(kind, message, location)), kind_(kind), location_(location) {}

} // namespace kiln

// Writes `#line` directives, whatever bytes a path holds.
#include "runtime/src/compile/line_directives.hpp"

#include "runtime/src/support/lines.hpp"

#include <fmt/core.h>

namespace kiln::detail {
namespace {

/// NVRTC copies the path into a string of the PTX, so what could end that string is replaced.
std::string directive_path(std::string_view path) {
  std::string text;
  for (const char character : path) {
    const auto byte = static_cast<unsigned char>(character);
    text += byte < 0x20 || character == '"' || character == '\\' ? '_' : character;
  }
  return text;
}

} // namespace

std::string with_line_directives(const GeneratedSource& source, const Function& function) {
  std::string text;
  const char* current_file = nullptr;
  auto origin = source.origins.begin();
  for (const std::string_view line : lines_of(source.text)) {
    const std::optional<ValueId> id = *origin++;
    const Location at = id ? function[*id].location : Location{};
    if (at.file != nullptr && at.line > 0) {
      text += at.file == current_file
                  ? fmt::format("#line {}\n", at.line)
                  : fmt::format("#line {} \"{}\"\n", at.line, directive_path(at.file));
      current_file = at.file;
    }
    text.append(line) += '\n';
  }
  return text;
}

} // namespace kiln::detail

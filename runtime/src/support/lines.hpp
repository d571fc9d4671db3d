// Cuts a text into lines.
#pragma once

#include <string_view>
#include <vector>

namespace kiln::detail {

/// Without their ends, which are LF or CRLF, and without a byte-order mark. The last needs no end.
inline std::vector<std::string_view> lines_of(std::string_view text) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  text.remove_prefix(text.starts_with(mark) ? mark.size() : 0);
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    lines.push_back(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0)));
    text.remove_prefix(line.size() + (line.size() < text.size() ? 1 : 0));
  }
  return lines;
}

} // namespace kiln::detail

// JSON in Kiln's files. Numbers are whole, since LLVM writes a fraction as the host's locale does.
#pragma once

#include <llvm/Support/JSON.h>

namespace kiln::detail {

namespace json = llvm::json;

/// A user's text may hold bytes that are not UTF-8, and JSON may not.
inline std::string as_utf8(const std::string& text) {
  return json::isUTF8(text) ? text : json::fixUTF8(text);
}

/// An object's members are sorted.
inline std::string json_line(const json::Value& value) {
  std::string text;
  llvm::raw_string_ostream(text) << value << '\n';
  return text;
}

/// Null if the text is not JSON.
inline json::Value parse_json(llvm::StringRef text) {
  return llvm::expectedToOptional(json::parse(text)).value_or(nullptr);
}

} // namespace kiln::detail

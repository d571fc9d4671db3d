// JSON as text. LLVM's own file streams would exit the process on a failed write.
#pragma once

#include <llvm/Support/JSON.h>
#include <llvm/Support/raw_ostream.h>

#include <string>

namespace kiln::cli {

using Json = llvm::json::OStream;

/// A user's name may hold bytes that are not UTF-8, and JSON may not.
inline std::string json_text(std::string_view text) {
  return llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text);
}

/// The one value that `write` makes, on one line.
inline std::string json_line(llvm::function_ref<void(Json&)> write) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  Json json(stream);
  write(json);
  stream << '\n';
  return text;
}

/// An array with an object for each item, whose members `write(json, item)` makes.
template <class Items, class Write> std::string json_objects(const Items& items, Write write) {
  return json_line([&](Json& json) {
    json.array([&] {
      for (const auto& item : items) {
        json.object([&] { write(json, item); });
      }
    });
  });
}

} // namespace kiln::cli

// Quoting for the IR's text, generated comments and error messages.
#include <kiln/ir/quote.hpp>

#include <fmt/core.h>
#include <llvm/Support/ConvertUTF.h>

namespace kiln {

std::string quote(std::string_view text) {
  const auto* first = reinterpret_cast<const llvm::UTF8*>(text.data());
  const bool is_utf8 = llvm::isLegalUTF8String(&first, first + text.size()) != 0;
  std::string result = "\"";
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < 0x20 || byte == 0x7f || (byte > 0x7f && !is_utf8)) {
      result += fmt::format("\\x{:02x}", byte);
      continue;
    }
    if (character == '"' || character == '\\') {
      result += '\\';
    }
    result += character;
  }
  return result + '"';
}

} // namespace kiln

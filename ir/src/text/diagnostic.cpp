// Has LLVM draw a caret diagnostic into a string.
#include "ir/src/text/diagnostic.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/raw_ostream.h>

#include <algorithm>

namespace kiln::detail {
namespace {

/// The most bytes of a line that are shown on each side of the caret.
constexpr std::size_t most_context = 100;

/// An error whose message has a column. The location that `Error` puts in front has none.
class TextError : public Error {
public:
  TextError(const std::string& report, Location at)
      : Error(ErrorKind::InvalidKernel, report, at), prefix_(to_string(at).size() + 2) {}

  [[nodiscard]] const char* what() const noexcept override { return Error::what() + prefix_; }

private:
  std::size_t prefix_;
};

/// One ASCII character for each character. LLVM draws no caret under anything else.
std::string printable(std::string_view text) {
  std::string result;
  for (const char character : text) {
    const bool continues_character = (character & 0xc0) == 0x80;
    if (!continues_character) {
      result += llvm::isPrint(character) || character == '\t' ? character : '?';
    }
  }
  return result;
}

} // namespace

void fail_in_text(std::string_view text, std::string_view culprit, Location at,
                  std::string_view message) {
  std::string_view before = text.substr(0, culprit.data() - text.data());
  before.remove_prefix(before.find_last_of("\r\n") + 1);
  std::string_view after = text.substr(culprit.data() - text.data(), most_context);
  after = after.substr(0, after.find_first_of("\r\n"));

  const std::string shown_before =
      printable(before.substr(before.size() - std::min(before.size(), most_context)));
  const auto start = static_cast<unsigned>(shown_before.size());
  const auto width = static_cast<unsigned>(printable(after.substr(0, culprit.size())).size());

  const llvm::SourceMgr sources;
  const llvm::SMDiagnostic diagnostic(sources, {}, /*FN=*/"", at.line, static_cast<int>(start),
                                      llvm::SourceMgr::DK_Error, message,
                                      shown_before + printable(after), {{start, start + width}});
  std::string report;
  llvm::raw_string_ostream stream(report);
  stream << at.file << ':' << at.line << ':' << printable(before).size() + 1 << ": ";
  diagnostic.print(nullptr, stream, /*ShowColors=*/false, /*ShowKindLabel=*/false);
  report.pop_back(); // The last newline.
  throw TextError(report, at);
}

} // namespace kiln::detail

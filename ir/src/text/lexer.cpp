// The tokens of `.kir` text. A line ends with LF, CRLF or CR.
#include "ir/src/text/lexer.hpp"

#include "ir/src/text/diagnostic.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>

#include <algorithm>

namespace kiln::detail {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
constexpr std::string_view line_ends = "\r\n";
constexpr std::string_view symbols = "=,:{}<>";
/// Longer words are mistakes, and messages repeat words.
constexpr std::size_t longest_word = 256;

bool is_word_character(char character) {
  return llvm::isAlnum(character) || character == '_' || character == '.' || character == '+' ||
         character == '-';
}

std::size_t word_length(std::string_view text) {
  return std::ranges::find_if_not(text, is_word_character) - text.begin();
}

} // namespace

Lexer::Lexer(std::string_view text, const char* file)
    : text_(text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0)),
      file_(file), rest_(text_), last_{.text = text_.substr(0, 0)}, next_(scan()) {}

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    if (rest_.starts_with("//")) {
      rest_.remove_prefix(std::min(rest_.find_first_of(line_ends), rest_.size()));
    } else if (llvm::isSpace(rest_[0])) {
      line_ += rest_[0] == '\n' || (rest_[0] == '\r' && !rest_.starts_with("\r\n")) ? 1 : 0;
      rest_.remove_prefix(1);
    } else {
      return;
    }
  }
}

std::size_t Lexer::string_length() const {
  std::size_t end = 1;
  for (; end < rest_.size() && line_ends.find(rest_[end]) == std::string_view::npos; ++end) {
    if (rest_[end] == '"') {
      return end + 1;
    }
    if (const std::string_view pair = rest_.substr(end, 2); pair == R"(\")" || pair == R"(\\)") {
      ++end;
    }
  }
  fail({.text = rest_.substr(0, end), .line = line_},
       R"(this string has no closing quote on its line; write a line break in it as \n)");
}

Token Lexer::scan() {
  const int earlier_line = line_;
  skip_blanks();
  Token token{.line = line_, .starts_line = line_ != earlier_line};
  std::size_t length = 1;
  if (rest_.empty()) {
    length = 0;
  } else if (is_word_character(rest_[0])) {
    token.kind = TokenKind::Word;
    length = word_length(rest_);
  } else if (rest_[0] == '%') {
    token.kind = TokenKind::Value;
    length += word_length(rest_.substr(1));
  } else if (rest_[0] == '"') {
    token.kind = TokenKind::String;
    length = string_length();
  } else if (symbols.find(rest_[0]) != std::string_view::npos) {
    token.kind = TokenKind::Symbol;
  } else {
    refuse_character();
  }
  token.text = rest_.substr(0, length);
  if (token.text == "%") {
    fail(token, "a value's name follows its %, in ASCII letters and digits, as in %7 or %sum");
  }
  if (token.kind != TokenKind::String && length > longest_word) {
    fail(token, "a name or a number has at most {} characters", longest_word);
  }
  rest_.remove_prefix(length);
  return token;
}

void Lexer::refuse_character() const {
  const Token culprit{.text = rest_.substr(0, 1), .line = line_};
  if (llvm::isPrint(rest_[0])) {
    fail(culprit,
         "unexpected '{}'; an instruction ends with its line, a comment starts with //, "
         "and a string is in double quotes",
         rest_[0]);
  }
  const auto* first = reinterpret_cast<const llvm::UTF8*>(rest_.data());
  llvm::UTF32 character = 0;
  if (llvm::convertUTF8Sequence(&first, first + rest_.size(), &character, llvm::strictConversion) !=
          llvm::conversionOK ||
      character == 0) {
    fail(culprit, "this is not UTF-8 text; if it is UTF-16 or another encoding, save it as UTF-8");
  }
  fail(culprit, "unexpected character U+{:04X}; outside strings and comments, write plain ASCII",
       character);
}

Token Lexer::take() {
  last_ = next_;
  next_ = scan();
  return last_;
}

std::optional<Token> Lexer::accept(std::string_view text) {
  return next_.text == text ? std::optional(take()) : std::nullopt;
}

Token Lexer::expect(TokenKind kind, std::string_view what) {
  if (next_.kind != kind) {
    fail_expecting(what);
  }
  return take();
}

Token Lexer::expect(std::string_view text, std::string_view what) {
  if (next_.text != text) {
    fail_expecting(what);
  }
  return take();
}

std::string Lexer::expect_string(std::string_view what) {
  const Token token = expect(TokenKind::String, what);
  std::string bytes;
  for (std::string_view rest = token.text.substr(1, token.text.size() - 2); !rest.empty();) {
    constexpr std::string_view letters = R"("\nt)";
    std::size_t length = 1;
    std::uint8_t byte = 0;
    if (rest[0] != '\\') {
      bytes += rest[0];
    } else if (const std::size_t known = letters.find(rest[1]); known != std::string_view::npos) {
      bytes += "\"\\\n\t"[known];
      length = 2;
    } else if (rest[1] == 'x' && rest.size() >= 4 &&
               llvm::tryGetHexFromNibbles(rest[2], rest[3], byte)) {
      bytes += static_cast<char>(byte);
      length = 4;
    } else {
      fail({.text = rest.substr(0, 2), .line = token.line},
           R"(unknown escape; a string takes \", \\, \n, \t and \xNN)");
    }
    rest.remove_prefix(length);
  }
  return bytes;
}

void Lexer::fail_expecting(std::string_view what) const {
  // What is missing at the end of a line is shown there, and not on a later line.
  const Token after_last{.text = last_.text.substr(last_.text.size()), .line = last_.line};
  if (next_.kind == TokenKind::End) {
    fail(after_last, "expected {}, but the text ends", what);
  }
  fail(next_.starts_line && !last_.text.empty() ? after_last : next_, "expected {}", what);
}

void Lexer::blame(const Token& token, const Error& error) const {
  const std::string place =
      error.location().file == nullptr ? "" : to_string(error.location()) + ": ";
  report(token, std::string_view(error.what()).substr(place.size()));
}

void Lexer::report(const Token& token, std::string_view message) const {
  fail_in_text(text_, token.text, location(token), message);
}

} // namespace kiln::detail

// Cuts `.kir` text into tokens, and blames errors on them.
#pragma once

#include <kiln/ir/error.hpp>

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>

namespace kiln::detail {

enum class TokenKind : std::uint8_t {
  End,
  Word,   ///< A name or a number: `add`, `f32x4`, `-1.5e+3`.
  Value,  ///< `%7` or `%sum`.
  String, ///< With its quotes.
  Symbol, ///< One of `= , : { } < >`.
};

struct Token {
  TokenKind kind = TokenKind::End;
  std::string_view text{};
  int line = 1;
  bool starts_line = false;
};

/// Looks one token ahead, and passes over blanks and comments.
class Lexer {
public:
  /// The text must outlive the lexer, and the file's name the process.
  Lexer(std::string_view text, const char* file);

  [[nodiscard]] const Token& peek() const { return next_; }
  /// Whether the next token is of this kind, and on the line of the last one.
  [[nodiscard]] bool continues_with(TokenKind kind) const {
    return next_.kind == kind && !next_.starts_line;
  }
  Token take();
  /// Takes the next token if it is this word or symbol.
  std::optional<Token> accept(std::string_view text);
  /// Both overloads take the next token, or throw "expected WHAT".
  Token expect(TokenKind kind, std::string_view what);
  Token expect(std::string_view text, std::string_view what);
  /// Takes a string, and gives the bytes that it stands for.
  std::string expect_string(std::string_view what);

  [[nodiscard]] Location location(const Token& token) const { return {file_, token.line}; }

  [[noreturn]] void fail_expecting(std::string_view what) const;
  template <class... Args>
  [[noreturn]] void fail(const Token& token, fmt::format_string<Args...> format,
                         Args&&... args) const {
    report(token, fmt::format(format, std::forward<Args>(args)...));
  }
  /// Gives `action()`. An Error from it, which knows nothing of the text, is put on `token`.
  template <class Action> auto blaming(const Token& token, const Action& action) const {
    try {
      return action();
    } catch (const Error& error) {
      blame(token, error);
    }
  }
  [[noreturn]] void blame(const Token& token, const Error& error) const;

private:
  [[noreturn]] void report(const Token& token, std::string_view message) const;
  [[noreturn]] void refuse_character() const;

  void skip_blanks();
  Token scan();
  [[nodiscard]] std::size_t string_length() const;

  std::string_view text_;
  const char* file_;
  std::string_view rest_;
  int line_ = 1;
  Token last_;
  Token next_;
};

} // namespace kiln::detail

// Parses every instruction in one form, from its row of the op table:
//   %result = name "label" %operand, %operand attribute=value : type { block } { block }
// It appends each through an Expansion, so text can make nothing that a C++ kernel could not.
#include "ir/src/text/parse.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"
#include "ir/src/function/verify.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/ops/type_rules.hpp"
#include "ir/src/text/phrases.hpp"
#include "ir/src/text/print.hpp"

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringSet.h>

#include <algorithm>
#include <mutex>

namespace kiln::detail {
namespace {

/// A Location's file must live as long as the process.
const char* keep_forever(std::string_view file) {
  static auto& mutex = *new std::mutex;
  static auto& files = *new llvm::StringSet<>;
  const std::scoped_lock lock(mutex);
  return files.insert(file).first->getKeyData();
}

class Parser {
public:
  Parser(std::string_view text, const char* file, TextKind kind)
      : lexer_(text, file), expansion_(std::make_shared<Expansion>(parse_header(lexer_, kind))) {}

  Function parse() && {
    const bool is_kernel = expansion_->header().is_kernel();
    const Token opening =
        lexer_.expect("{", is_kernel ? "'{' and the kernel's body" : "'{' and the function's body");
    if (is_kernel) {
      parse_instructions(opening);
    } else {
      parse_function_body();
    }
    if (lexer_.peek().kind != TokenKind::End) {
      lexer_.fail(lexer_.peek(), "a file holds one {}, and this follows its closing '}}'",
                  is_kernel ? "kernel" : "function");
    }
    Function function = expansion_->finish();
    try {
      verify(function);
    } catch (const Error& error) {
      lexer_.blame(*std::ranges::lower_bound(op_names_, error.location().line, {}, &Token::line),
                   error);
    }
    return function;
  }

private:
  struct Definition {
    ir::Value value;
    /// Once its block is closed, the name is free again.
    bool is_in_sight = true;
  };

  /// Gives the closing brace.
  Token parse_instructions(const Token& opening) {
    const std::size_t outer_names = in_sight_.size();
    while (lexer_.peek().text != "}") {
      if (lexer_.peek().kind == TokenKind::End) {
        lexer_.fail(opening, "this block has no closing '}}'");
      }
      parse_instruction();
    }
    forget_names_from(outer_names);
    return lexer_.take();
  }

  void parse_function_body() {
    while (lexer_.peek().text != "yield" && lexer_.peek().text != "}" &&
           lexer_.peek().kind != TokenKind::End) {
      parse_instruction();
    }
    const Token yield = lexer_.expect("yield", "'yield' and the function's results");
    if (!lexer_.continues_with(TokenKind::Value)) {
      lexer_.fail_expecting("the function's results");
    }
    for (const ir::Value& result : parse_operands()) {
      lexer_.blaming(yield, [&] { expansion_->add_result(result, lexer_.location(yield)); });
    }
    lexer_.expect("}", "'}', since a yield ends the function");
  }

  void parse_instruction() {
    std::optional<Token> result;
    if (lexer_.peek().kind == TokenKind::Value) {
      result = lexer_.take();
      lexer_.expect("=", "'=' and an operation");
    }
    const Token name = op_names_.emplace_back(lexer_.peek());
    const OpInfo& row = parse_op(lexer_);
    const ir::Value value = append(row, name, result.has_value());

    const std::size_t outer_names = in_sight_.size();
    if (result) {
      define(*result, value);
    }
    parse_blocks(row, value);
    if (is_seen_inside(row.op)) {
      forget_names_from(outer_names);
    }
  }

  /// Reads from after an operation's name to the end of its line, or to its first block.
  ir::Value append(const OpInfo& row, const Token& name, bool has_result) {
    ir::Details details{.type = rules::nothing};
    if (lexer_.continues_with(TokenKind::String)) {
      details.name = lexer_.expect_string("a label");
    }
    const std::vector<ir::Value> operands = parse_operands();
    std::optional<Token> literal;
    if (row.op == Op::Constant) {
      literal = lexer_.expect(TokenKind::Word, "the constant's value");
    } else {
      details.attributes = parse_attributes(lexer_, row, name);
    }
    if (row.op == Op::Parameter &&
        (details.attributes[0] < 0 || details.attributes[0] > max_parameter_rank)) {
      lexer_.fail(name, "a rank is from 0 to {}, not {}", max_parameter_rank,
                  details.attributes[0]);
    }

    Token type_token = name;
    if (has_result || literal || lexer_.peek().text == ":") {
      lexer_.expect(":", "':' and the result's type");
      type_token = lexer_.peek();
      details.type = parse_type(lexer_);
    }
    expect_end_of_line(row);
    const Type written = details.type;
    if (literal) {
      const Scalar value =
          lexer_.blaming(*literal, [&] { return parse_scalar(literal->text, written.dtype); });
      details.attributes = {static_cast<std::int64_t>(value.bits())};
    }

    ir::Value value = lexer_.blaming(name, [&] {
      return expansion_->append(row.op, operands, std::move(details), lexer_.location(name));
    });
    if (value.type() != written) {
      lexer_.fail(type_token, "this {} gives {}, but its text says {}", row.name,
                  to_string(value.type()),
                  written == rules::nothing ? "no type" : to_string(written));
    }
    return value;
  }

  std::vector<ir::Value> parse_operands() {
    std::vector<ir::Value> operands;
    if (!lexer_.continues_with(TokenKind::Value)) {
      return operands;
    }
    do {
      const Token name = lexer_.expect(TokenKind::Value, "an operand, such as %7; a number needs a "
                                                         "constant instruction of its own");
      const auto found = definitions_.find(name.text);
      if (found == definitions_.end()) {
        lexer_.fail(name, "{} is not defined before this line", name.text);
      }
      if (!found->second.is_in_sight) {
        lexer_.fail(name, "{} of line {} is used outside its block; carry it out in a var",
                    name.text, found->second.value.location().line);
      }
      operands.push_back(found->second.value);
    } while (lexer_.accept(","));
    if (lexer_.continues_with(TokenKind::Value)) {
      lexer_.fail_expecting("',' between operands");
    }
    return operands;
  }

  void expect_end_of_line(const OpInfo& row) const {
    const Token& next = lexer_.peek();
    if (next.text == "{") {
      return;
    }
    if (blocks_always_written(row) > 0) {
      lexer_.fail_expecting(fmt::format("'{{' and the block of this {}", row.name));
    }
    if (!next.starts_line && next.kind != TokenKind::End && next.text != "}") {
      lexer_.fail_expecting("the end of the line");
    }
  }

  /// Blocks that the text leaves out are empty.
  void parse_blocks(const OpInfo& row, const ir::Value& owner) {
    for (int block = 0; std::cmp_less(block, row.blocks) && lexer_.peek().text == "{"; ++block) {
      const Token opening = lexer_.take();
      lexer_.blaming(opening, [&] { expansion_->enter(owner, block); });
      const Token closing = parse_instructions(opening);
      lexer_.blaming(closing, [&] { expansion_->leave(owner); });
    }
    if (lexer_.peek().text == "{") {
      lexer_.fail(lexer_.peek(), "{} takes no further block", row.name);
    }
  }

  void define(const Token& name, const ir::Value& value) {
    const auto [entry, is_new] = definitions_.try_emplace(name.text, Definition{value});
    Definition& definition = entry->second;
    if (!is_new && definition.is_in_sight) {
      lexer_.fail(name,
                  "{} is already defined on line {}; values never change, so give this one "
                  "another name, or use a var",
                  name.text, definition.value.location().line);
    }
    definition = {value};
    in_sight_.push_back(&definition);
  }

  void forget_names_from(std::size_t first) {
    for (; in_sight_.size() > first; in_sight_.pop_back()) {
      in_sight_.back()->is_in_sight = false;
    }
  }

  Lexer lexer_;
  std::shared_ptr<Expansion> expansion_;
  llvm::StringMap<Definition> definitions_;
  /// Both vectors are in the order of the text.
  std::vector<Token> op_names_;
  std::vector<Definition*> in_sight_;
};

} // namespace

Function parse(std::string_view text, std::string_view file, TextKind kind) {
  if (text.size() > max_text_bytes) {
    fail(ErrorKind::InvalidKernel,
         "{} is larger than {} MiB, the limit for .kir text; use loops, or several kernels", file,
         max_text_bytes >> 20);
  }
  return Parser(text, keep_forever(file), kind).parse();
}

} // namespace kiln::detail

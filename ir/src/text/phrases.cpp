// Looks up operations, types and attributes by the names that the tables give them.
#include "ir/src/text/phrases.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>

#include <algorithm>
#include <array>

namespace kiln::detail {
namespace {

constexpr std::array place_spaces{Space::In,     Space::Out,     Space::Var,  Space::Local,
                                  Space::Shared, Space::Cluster, Space::Tile, Space::Map};

const OpInfo* find_row(std::string_view name) {
  static const auto& by_name = *[] {
    auto* map = new llvm::StringMap<const OpInfo*>;
    for (const OpInfo& row : all_ops()) {
      map->try_emplace(row.name, &row);
    }
    return map;
  }();
  return by_name.lookup(name);
}

std::string advice_on_unknown_op(llvm::StringRef word) {
  if (word == "else") {
    return "the second block of an if follows the first with no word between, as in '} {'";
  }
  const auto distance = [&](const OpInfo& row) {
    const bool is_abbreviation = word.size() > 2 && row.name.starts_with(word);
    return is_abbreviation ? 0 : word.edit_distance_insensitive(row.name);
  };
  const OpInfo& nearest = *std::ranges::min_element(all_ops(), {}, distance);
  return distance(nearest) <= 2 ? fmt::format("did you mean '{}'?", nearest.name)
                                : "docs/ir.md lists the operations";
}

Type parse_element(const Lexer& lexer, const Token& word) {
  const auto [dtype, lanes] = llvm::StringRef(word.text).rsplit('x');
  Type type;
  const bool is_vector = !lanes.empty() && !lanes.getAsInteger(10, type.lanes);
  type.dtype = lexer.blaming(word, [&, name = std::string_view(dtype)] {
    return parse_dtype(is_vector ? name : word.text);
  });
  if (type.lanes < 1 || type.lanes > max_lanes) {
    lexer.fail(word, "a vector has 1 to {} lanes, not {}", max_lanes, type.lanes);
  }
  return type;
}

/// The word in front of the '<' of a place's type.
std::string space_word(Space space) {
  const std::string type = to_string(Type{.space = space});
  return type.substr(0, type.find('<'));
}

std::int64_t parse_attribute_value(Lexer& lexer, const Attribute& attribute) {
  const Token value = lexer.expect(TokenKind::Word, "the attribute's value");
  if (attribute.words.empty()) {
    return lexer.blaming(value, [&] { return parse_scalar(value.text, i64).as<std::int64_t>(); });
  }
  const auto word = std::ranges::find(attribute.words, value.text);
  if (word == attribute.words.end()) {
    lexer.fail(value, "{} is one of {}", attribute.name, llvm::join(attribute.words, ", "));
  }
  return word - attribute.words.begin();
}

[[noreturn]] void refuse_attribute(const Lexer& lexer, const OpInfo& row, const Token& name) {
  const auto names =
      llvm::map_range(row.attributes, [](const Attribute& known) { return known.name; });
  lexer.fail(name, "{} has no attribute '{}'; {}", row.name, name.text,
             row.attributes.empty() ? "an operand is a value, such as %7"
                                    : "it takes " + llvm::join(names, ", "));
}

} // namespace

const OpInfo& parse_op(Lexer& lexer) {
  if (lexer.peek().kind != TokenKind::Word) {
    lexer.fail(lexer.peek(), "expected the name of an operation");
  }
  const Token name = lexer.take();
  const OpInfo* row = find_row(name.text);
  if (row == nullptr) {
    lexer.fail(name, "there is no operation '{}'; {}", name.text, advice_on_unknown_op(name.text));
  }
  return *row;
}

Type parse_type(Lexer& lexer) {
  const Token word = lexer.expect(TokenKind::Word, "a type, such as f32, f16x8 or in<f32>");
  if (!lexer.accept("<")) {
    return parse_element(lexer, word);
  }
  const auto* space = std::ranges::find(place_spaces, word.text, space_word);
  if (space == place_spaces.end()) {
    lexer.fail(word, "a place is one of {}",
               llvm::join(llvm::map_range(place_spaces, space_word), ", "));
  }
  Type type = parse_element(lexer, lexer.expect(TokenKind::Word, "the type of the elements"));
  lexer.expect(">", "'>'");
  type.space = *space;
  return type;
}

std::vector<std::int64_t> parse_attributes(Lexer& lexer, const OpInfo& row, const Token& op_name) {
  std::vector<std::optional<std::int64_t>> given(row.attributes.size());
  while (lexer.continues_with(TokenKind::Word)) {
    const Token name = lexer.take();
    const auto attribute = std::ranges::find(row.attributes, name.text, &Attribute::name);
    if (attribute == row.attributes.end()) {
      refuse_attribute(lexer, row, name);
    }
    std::optional<std::int64_t>& value = given[attribute - row.attributes.begin()];
    if (value) {
      lexer.fail(name, "{} is given twice", name.text);
    }
    lexer.expect("=", "'=' and the attribute's value");
    value = parse_attribute_value(lexer, *attribute);
  }

  std::vector<std::int64_t> values;
  for (const Attribute& attribute : row.attributes) {
    const std::optional<std::int64_t> value =
        given[values.size()] ? given[values.size()] : attribute.unless_given;
    if (!value) {
      lexer.fail(op_name, "{} needs {}={}", row.name, attribute.name,
                 attribute.words.empty() ? "N" : llvm::join(attribute.words, "|"));
    }
    values.push_back(*value);
  }
  return values;
}

} // namespace kiln::detail

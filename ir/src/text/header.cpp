// Prints and parses the header from one table of its fields.
#include "ir/src/text/header.hpp"

#include "ir/src/fail.hpp"

#include <kiln/ir/quote.hpp>

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <array>
#include <map>

namespace kiln::detail {
namespace {

constexpr std::string_view format_version = "1";
constexpr std::string_view default_target = "sm_90a";
constexpr std::int64_t default_units = 256;

std::string print_extents(Dim3 extents) {
  return fmt::format("{}x{}x{}", extents.x, extents.y, extents.z);
}

Dim3 parse_extents(llvm::StringRef text) {
  llvm::SmallVector<llvm::StringRef> parts;
  text.split(parts, 'x');
  std::array<std::uint16_t, 3> extents{1, 1, 1};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (i == extents.size() || parts[i].getAsInteger(10, extents[i]) || extents[i] == 0) {
      fail(ErrorKind::InvalidKernel,
           "expected one to three extents from 1 to 65535, joined by x, as in 256 or 32x8");
    }
  }
  return {extents[0], extents[1], extents[2]};
}

StorageType parse_index_dtype(std::string_view text) {
  if (text != "i32" && text != "i64") {
    fail(ErrorKind::InvalidKernel, "an index is lowered to i32 or i64");
  }
  return parse_dtype(text);
}

/// `name=value`. It is left out if it prints as nothing.
struct ValueField {
  std::string_view name;
  std::string (*print)(const FunctionHeader&);
  void (*parse)(FunctionHeader&, std::string_view);
};

/// A word that stands only if the flag is set.
struct FlagField {
  std::string_view name;
  bool FunctionHeader::* member;
};

constexpr auto value_fields = std::to_array<ValueField>({
    {"target", [](const auto& header) { return header.target.name(); },
     [](auto& header, auto text) { header.target = Target::named(text); }},
    {"cube", [](const auto& header) { return print_extents(header.cube_dim); },
     [](auto& header, auto text) { header.cube_dim = parse_extents(text); }},
    {"index", [](const auto& header) { return std::string(name_of(header.index_dtype)); },
     [](auto& header, auto text) { header.index_dtype = parse_index_dtype(text); }},
    {"cluster",
     [](const auto& header) {
       return header.cluster_dim == Dim3{} ? "" : print_extents(header.cluster_dim);
     },
     [](auto& header, auto text) { header.cluster_dim = parse_extents(text); }},
});

constexpr auto flag_fields = std::to_array<FlagField>({
    {"strict", &FunctionHeader::strict},
    {"checked", &FunctionHeader::checked},
    {"overlapping", &FunctionHeader::overlapping},
});

void parse_version(Lexer& lexer) {
  lexer.expect("kir", fmt::format("'kir {}', with which a .kir file starts", format_version));
  if (!lexer.continues_with(TokenKind::Word)) {
    lexer.fail_expecting("the format's version");
  }
  if (const Token version = lexer.peek(); version.text != format_version) {
    lexer.fail(version,
               "this is version {} of the format, and this Kiln reads version {}; dump "
               "the kernel again, or use the Kiln that wrote it",
               version.text, format_version);
  }
  lexer.take();
}

[[noreturn]] void refuse_field(const Lexer& lexer, const Token& name) {
  std::string known;
  for (const ValueField& field : value_fields) {
    known += fmt::format("{}=, ", field.name);
  }
  for (const FlagField& field : flag_fields) {
    known += fmt::format("{}, ", field.name);
  }
  lexer.fail(name, "a kernel has no field '{}'; it takes {}and then '{{'", name.text, known);
}

/// Gives the token of the field's value.
Token parse_field(Lexer& lexer, const Token& name, FunctionHeader& header) {
  if (const auto* flag = std::ranges::find(flag_fields, name.text, &FlagField::name);
      flag != flag_fields.end()) {
    header.*flag->member = true;
    return name;
  }
  const auto* field = std::ranges::find(value_fields, name.text, &ValueField::name);
  if (field == value_fields.end()) {
    refuse_field(lexer, name);
  }
  lexer.expect("=", "'=' and a value");
  const Token value = lexer.expect(TokenKind::Word, "a value");
  lexer.blaming(value, [&] { field->parse(header, value.text); });
  return value;
}

FunctionHeader parse_function_header(Lexer& lexer) {
  lexer.expect("function", "'function' and its name");
  FunctionHeader header = inlined_header(
      lexer.expect_string("the function's name, in double quotes"), Target::named(default_target));
  while (lexer.peek().kind == TokenKind::Word) {
    const Token name = lexer.take();
    if (name.text != "target" && name.text != "strict") {
      lexer.fail(name, "a function has no field '{}'; it takes target=, strict, and then '{{'",
                 name.text);
    }
    parse_field(lexer, name, header);
  }
  return header;
}

void check_cube(Dim3 units, const Target& target) {
  const Dim3 most = target.max_units;
  if (units.x > most.x || units.y > most.y || units.z > most.z ||
      units.count() > target.max_units_per_cube) {
    fail(ErrorKind::InvalidKernel, "a cube of {} has at most {} units, within {}", target.name(),
         target.max_units_per_cube, print_extents(most));
  }
}

void check_cluster(Dim3 cubes, const Target& target) {
  if (cubes == Dim3{}) {
    return;
  }
  target.require(Feature::Clusters, {});
  if (cubes.count() > target.max_cubes_per_cluster) {
    fail(ErrorKind::InvalidKernel, "a cluster of {} has at most {} cubes", target.name(),
         target.max_cubes_per_cluster);
  }
}

} // namespace

std::string print_header(const FunctionHeader& header) {
  if (!header.is_kernel()) {
    return fmt::format("kir {}\nfunction {} target={}{}", format_version, quote(header.name),
                       header.target.name(), header.strict ? " strict" : "");
  }
  std::string text = fmt::format("kir {}\nkernel {}", format_version, quote(header.name));
  for (const ValueField& field : value_fields) {
    if (const std::string value = field.print(header); !value.empty()) {
      text += fmt::format(" {}={}", field.name, value);
    }
  }
  for (const FlagField& field : flag_fields) {
    if (header.*field.member) {
      text += fmt::format(" {}", field.name);
    }
  }
  return text;
}

FunctionHeader parse_header(Lexer& lexer, TextKind kind) {
  parse_version(lexer);
  if (kind == TextKind::Function) {
    return parse_function_header(lexer);
  }
  lexer.expect("kernel", "'kernel' and its name");
  FunctionHeader header{.name = lexer.expect_string("the kernel's name, in double quotes"),
                        .target = Target::named(default_target),
                        .cube_dim = default_units};
  std::map<std::string_view, Token> given;
  while (lexer.peek().kind == TokenKind::Word) {
    const Token name = lexer.take();
    if (!given.emplace(name.text, parse_field(lexer, name, header)).second) {
      lexer.fail(name, "{} is given twice", name.text);
    }
  }
  lexer.blaming(given["cube"], [&] { check_cube(header.cube_dim, header.target); });
  lexer.blaming(given["cluster"], [&] { check_cluster(header.cluster_dim, header.target); });
  return header;
}

} // namespace kiln::detail

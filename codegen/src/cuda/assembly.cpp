// Writes `asm` statements, and small functions around them.
#include "codegen/src/cuda/assembly.hpp"

#include "ir/src/types/dtype_table.hpp"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>

namespace kiln::detail::cuda {
namespace {

char constraint_for(StorageType dtype) {
  if (dtype == f32 || dtype == f64) {
    return dtype == f32 ? 'f' : 'd';
  }
  return std::string_view("hrl").at(size_of(dtype) / 4);
}

std::string constraints(const std::vector<Register>& registers, std::string_view mode) {
  std::string text;
  for (const auto& [dtype, expression] : registers) {
    text += fmt::format(R"({} "{}{}"({}{}))", text.empty() ? "" : ",", mode, constraint_for(dtype),
                        expression, is_narrow_float(dtype) ? ".bits" : "");
  }
  return text;
}

void define_instruction(Prelude& prelude, std::string_view name, std::string_view instruction,
                        StorageType result, const std::vector<Register>& arguments) {
  Assembly assembly{.text = std::string(instruction), .outputs = {{result, "y"}}};
  if (!llvm::is_contained(instruction, ';')) {
    assembly.text += fmt::format(" {};", register_list(0, 1 + arguments.size()));
  }
  std::string parameters;
  for (const Register& argument : arguments) {
    assembly.inputs.push_back({argument.dtype, {static_cast<char>('a' + assembly.inputs.size())}});
    parameters += fmt::format("{}{} {}", parameters.empty() ? "" : ", ",
                              prelude.type(argument.dtype), assembly.inputs.back().expression);
  }
  prelude.define(fmt::format("__device__ inline {0} {1}({2}) {{\n  {0} y; {3} return y;\n}}",
                             prelude.type(result), name, parameters, spell_assembly(assembly)));
}

} // namespace

std::string spell_assembly(const Assembly& assembly) {
  const bool is_pinned = assembly.motion == Motion::Pinned;
  const bool has_both = !assembly.updated.empty() && !assembly.outputs.empty();
  return fmt::format("asm{}({} :{}{}{} :{}{});", is_pinned ? " volatile" : "",
                     string_literal(assembly.text), constraints(assembly.updated, "+"),
                     has_both ? "," : "", constraints(assembly.outputs, "="),
                     constraints(assembly.inputs, ""), is_pinned ? R"( : "memory")" : "");
}

std::string call_instruction(Prelude& prelude, std::string_view name, std::string_view instruction,
                             StorageType result, const std::vector<Register>& arguments) {
  std::string signature = std::string(name).append(instruction) + static_cast<char>(result);
  std::string call = std::string(name) + '(';
  for (const Register& argument : arguments) {
    signature += static_cast<char>(argument.dtype);
    call.append(&argument == arguments.data() ? "" : ", ").append(argument.expression);
  }
  if (prelude.is_first_use(signature)) {
    define_instruction(prelude, name, instruction, result, arguments);
  }
  return call + ')';
}

std::string register_list(std::size_t first, std::size_t count) {
  std::string text;
  for (std::size_t i = 0; i < count; ++i) {
    text += fmt::format("{}%{}", i == 0 ? "" : ", ", first + i);
  }
  return text;
}

std::string ptx_type(StorageType dtype) {
  std::string name(name_of(dtype));
  std::ranges::replace(name, 'i', 's');
  return name;
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char character : text) {
    if (character == '\n') {
      literal += "\\n";
    } else if (!llvm::isPrint(character)) { // Unlike a hexadecimal escape, an octal one has an end.
      literal += fmt::format("\\{:03o}", static_cast<unsigned char>(character));
    } else {
      literal += character == '"' || character == '\\' ? "\\" : "";
      literal += character;
    }
  }
  return literal + '"';
}

} // namespace kiln::detail::cuda

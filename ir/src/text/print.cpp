// Prints every instruction in one form, from its row of the op table:
//   %result = name "label" %operand, %operand attribute=value : type { block } { block }
#include "ir/src/text/print.hpp"

#include "ir/src/ops/op_table.hpp"
#include "ir/src/text/header.hpp"

#include <kiln/ir/quote.hpp>

#include <fmt/core.h>

namespace kiln::detail {
namespace {

class Printer {
public:
  explicit Printer(const Function& function)
      : function_(function), numbers_(number_values(function)) {}

  std::string print() && {
    text_ = print_header(function_.header);
    print_block(function_.body, 0);
    return std::move(text_) + '\n';
  }

private:
  void print_block(const Block& block, std::size_t indent) {
    text_ += " {\n";
    for (const ValueId id : block) {
      text_.append(indent + 2, ' ');
      print_instruction(id, indent + 2);
      text_ += '\n';
    }
    if (indent == 0 && !function_.results.empty()) {
      text_ += "  yield";
      print_values(function_.results);
      text_ += '\n';
    }
    text_.append(indent, ' ');
    text_ += '}';
  }

  void print_instruction(ValueId id, std::size_t indent) {
    const Instruction& instruction = function_[id];
    const bool has_result = instruction.type.space != Space::None;
    if (has_result) {
      print_value(id);
      text_ += " = ";
    }
    text_ += info(instruction.op).name;
    if (!instruction.name.empty()) {
      text_ += ' ' + quote(instruction.name);
    }
    print_values(instruction.operands);
    if (instruction.op == Op::Constant) {
      print_constant(constant_value(instruction));
      return;
    }
    print_attributes(instruction);
    if (has_result) {
      text_.append(" : ").append(to_string(instruction.type));
    }
    // Empty blocks at the end, such as a missing else, are left out.
    std::size_t blocks = instruction.blocks.size();
    while (blocks > blocks_always_written(info(instruction.op)) &&
           instruction.blocks[blocks - 1].empty()) {
      --blocks;
    }
    for (std::size_t i = 0; i < blocks; ++i) {
      print_block(instruction.blocks[i], indent);
    }
  }

  void print_values(llvm::ArrayRef<ValueId> values) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      text_ += i == 0 ? " " : ", ";
      print_value(values[i]);
    }
  }

  void print_value(ValueId id) {
    text_ += '%';
    text_ += std::to_string(numbers_[index_of(id)]);
  }

  void print_attributes(const Instruction& instruction) {
    for (std::size_t i = 0; i < instruction.attributes.size(); ++i) {
      const Attribute& attribute = info(instruction.op).attributes[i];
      const std::int64_t value = instruction.attributes[i];
      if (value == attribute.unless_given) {
        continue;
      }
      text_ += attribute.words.empty()
                   ? fmt::format(" {}={}", attribute.name, value)
                   : fmt::format(" {}={}", attribute.name,
                                 attribute.words[static_cast<std::size_t>(value)]);
    }
  }

  void print_constant(Scalar value) {
    const StorageType dtype = value.dtype();
    text_ += kind_of(dtype) == Kind::Float
                 ? fmt::format(" 0x{:0{}x} : {} // {}", value.bits(), 2 * size_of(dtype),
                               name_of(dtype), to_string(value))
                 : fmt::format(" {} : {}", to_string(value), name_of(dtype));
  }

  const Function& function_;
  std::vector<int> numbers_;
  std::string text_;
};

} // namespace

std::string print(const Function& function) { return Printer(function).print(); }

} // namespace kiln::detail

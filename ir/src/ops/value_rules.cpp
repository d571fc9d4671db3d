// Type rules for arithmetic and conversions. Nothing promotes; scalars broadcast.
#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/ops/type_rules.hpp"

#include <algorithm>

namespace kiln::detail::rules {
namespace {

int common_lanes(const Function& function, const Instruction& instruction) {
  int lanes = 1;
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    const int own = value_operand(function, instruction, i).lanes;
    if (own != 1 && lanes != 1 && own != lanes) {
      refuse(function, instruction, "vectors must have the same number of lanes");
    }
    lanes = std::max(lanes, own);
  }
  return lanes;
}

/// The dtype that the operands from `first` on share, with the lanes of all of them.
Type common_type(const Function& function, const Instruction& instruction, std::size_t first = 0) {
  const StorageType left = value_operand(function, instruction, first).dtype;
  StorageType right = left;
  for (std::size_t i = first + 1; i < instruction.operands.size() && right == left; ++i) {
    right = function[instruction.operands[i]].type.dtype;
  }
  if (left != right) {
    const auto width = [](StorageType dtype) {
      return std::pair{kind_of(dtype) == Kind::Float, size_of(dtype)};
    };
    const StorageType wider = width(left) > width(right) ? left : right;
    refuse(function, instruction,
           fmt::format("convert one side with cast(x, {})",
                       wider == index_type ? "index_type" : name_of(wider)));
  }
  return {.dtype = left, .lanes = common_lanes(function, instruction)};
}

} // namespace

void refuse(const Function& function, const Instruction& instruction, std::string_view remedy) {
  std::string types;
  const std::size_t count = instruction.operands.size();
  for (std::size_t i = 0; i < count; ++i) {
    if (i > 0) {
      types += i + 1 == count ? " and " : ", ";
    }
    types += to_string(function[instruction.operands[i]].type);
  }
  const OpInfo& row = info(instruction.op);
  if (count == 0 && row.verb.empty()) {
    fail(ErrorKind::InvalidKernel, instruction.location, "cannot use {}; {}", row.name, remedy);
  }
  fail(ErrorKind::InvalidKernel, instruction.location, "cannot {} {}; {}",
       row.verb.empty() ? fmt::format("apply {} to", row.name) : std::string(row.verb),
       count == 0 ? to_string(instruction.type) : types, remedy);
}

Type value_operand(const Function& function, const Instruction& instruction, std::size_t position) {
  const Type type = function[instruction.operands[position]].type;
  if (type.space != Space::Value) {
    refuse(function, instruction, fmt::format("{} is not a value", to_string(type)));
  }
  return type;
}

void require_integer(const Function& function, const Instruction& instruction, std::size_t position,
                     std::string_view role) {
  const Type type = value_operand(function, instruction, position);
  if (kind_of(type.dtype) != Kind::Int || type.lanes != 1) {
    refuse(function, instruction, fmt::format("{} must be one integer", role));
  }
}

Type constant(const Function& /*function*/, const Instruction& instruction) {
  return {.dtype = instruction.type.dtype};
}

Type position(const Function& /*function*/, const Instruction& /*instruction*/) {
  return {.dtype = index_type};
}

Type numeric(const Function& function, const Instruction& instruction) {
  const Type type = common_type(function, instruction);
  if (type.dtype == boolean) {
    refuse(function, instruction, "make a number of a bool with cast(x, i32)");
  }
  return type;
}

Type integral(const Function& function, const Instruction& instruction) {
  const Type type = common_type(function, instruction);
  if (kind_of(type.dtype) != Kind::Int) {
    refuse(function, instruction, "it takes integers");
  }
  return type;
}

Type fixed_width(const Function& function, const Instruction& instruction) {
  const Type type = integral(function, instruction);
  if (type.dtype == index_type) {
    refuse(function, instruction, "index has no fixed width, so cast it to i32 or i64");
  }
  return type;
}

Type fast_division(const Function& function, const Instruction& instruction) {
  const Type type = value_operand(function, instruction, 0);
  if ((type.dtype != i32 && type.dtype != i64 && type.dtype != index_type) ||
      value_operand(function, instruction, 1) != Type{.dtype = u64} ||
      value_operand(function, instruction, 2) != Type{.dtype = u32}) {
    refuse(function, instruction, "it takes an i32, an i64 or an index, then one u64 and one u32");
  }
  return type;
}

Type words(const Function& function, const Instruction& instruction) {
  const Type type = common_type(function, instruction);
  if (type.dtype != u32) {
    refuse(function, instruction, "it takes u32, so use reinterpret or cast");
  }
  return type;
}

Type bitwise(const Function& function, const Instruction& instruction) {
  const Type type = common_type(function, instruction);
  if (kind_of(type.dtype) == Kind::Float) {
    refuse(function, instruction, "reach the bits of a float with reinterpret");
  }
  return type;
}

Type floating(const Function& function, const Instruction& instruction) {
  const Type type = common_type(function, instruction);
  if (kind_of(type.dtype) != Kind::Float) {
    refuse(function, instruction, "it takes floats, so convert with cast(x, f32)");
  }
  return type;
}

Type comparison(const Function& function, const Instruction& instruction) {
  return {.dtype = boolean, .lanes = common_type(function, instruction).lanes};
}

Type float_test(const Function& function, const Instruction& instruction) {
  return {.dtype = boolean, .lanes = floating(function, instruction).lanes};
}

Type selection(const Function& function, const Instruction& instruction) {
  if (value_operand(function, instruction, 0).dtype != boolean) {
    refuse(function, instruction, "the condition must be bool");
  }
  return common_type(function, instruction, 1);
}

Type conversion(const Function& function, const Instruction& instruction) {
  return {.dtype = instruction.type.dtype, .lanes = value_operand(function, instruction, 0).lanes};
}

} // namespace kiln::detail::rules

// Type rules for arithmetic, conversions and vectors. Nothing promotes; scalars broadcast.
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
  const StorageType right = function[instruction.operands.back()].type.dtype;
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
  fail(ErrorKind::InvalidKernel, instruction.location, "cannot {} {}; {}",
       info(instruction.op).verb, count == 0 ? to_string(instruction.type) : types, remedy);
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

Type same_bits(const Function& function, const Instruction& instruction) {
  const StorageType from = value_operand(function, instruction, 0).dtype;
  const StorageType to = instruction.type.dtype;
  for (const StorageType dtype : {from, to}) {
    if (dtype == boolean || dtype == index_type) {
      refuse(function, instruction, fmt::format("{} has no fixed bits; use cast", name_of(dtype)));
    }
  }
  if (size_of(from) != size_of(to)) {
    refuse(function, instruction, fmt::format("{} has another size", name_of(to)));
  }
  return conversion(function, instruction);
}

Type splat(const Function& function, const Instruction& instruction) {
  const Type type = value_operand(function, instruction, 0);
  if (type.lanes != 1) {
    refuse(function, instruction, "it is a vector already");
  }
  return {.dtype = type.dtype, .lanes = instruction.type.lanes};
}

Type extract(const Function& function, const Instruction& instruction) {
  const Type type = value_operand(function, instruction, 0);
  const std::int64_t lane = instruction.attributes[0];
  if (lane < 0 || lane >= type.lanes) {
    refuse(function, instruction, fmt::format("it has no lane {}", lane));
  }
  return {.dtype = type.dtype};
}

Type shuffle(const Function& function, const Instruction& instruction) {
  require_integer(function, instruction, 1, "the unit");
  return value_operand(function, instruction, 0);
}

} // namespace kiln::detail::rules

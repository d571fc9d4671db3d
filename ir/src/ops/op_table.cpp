// Looks up the op table, and checks instructions against it.
#include "ir/src/ops/op_table.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/ops/op_rows.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

bool is_plainly_positive(const Function& function, ValueId id) {
  const Instruction& value = function[id];
  const Instruction& lane = value.op == Op::Splat ? function[value.operands[0]] : value;
  return lane.op == Op::CubeCount || (lane.op == Op::Constant && lane.attributes[0] > 0);
}

} // namespace

const OpInfo& info(Op op) { return op_rows::table.at(static_cast<std::size_t>(op)); }

std::span<const OpInfo> all_ops() { return op_rows::table; }

void unhandled(Op op) {
  fail(ErrorKind::Internal, "a back end has no case for the operation {}", info(op).name);
}

void add_optional_attributes(Instruction& instruction) {
  const std::span<const Attribute> wanted = info(instruction.op).attributes;
  for (std::size_t i = instruction.attributes.size(); i < wanted.size(); ++i) {
    const std::optional<std::int64_t> value = wanted[i].unless_given;
    if (!value) {
      return;
    }
    instruction.attributes.push_back(*value);
  }
}

Type infer_type(const Function& function, const Instruction& instruction) {
  const OpInfo& row = info(instruction.op);
  const auto expect = [&](std::string_view what, std::size_t wanted, std::size_t given) {
    if (given != wanted) {
      fail(ErrorKind::InvalidKernel, instruction.location, "the {} count of {} is {}, not {}", what,
           row.name, wanted, given);
    }
  };
  const std::size_t operands = instruction.operands.size();
  expect("operand", row.operands, row.is_variadic ? std::min(operands, row.operands) : operands);
  expect("attribute", row.attributes.size(), instruction.attributes.size());
  expect("block", row.blocks, instruction.blocks.size());
  for (std::size_t i = 0; i < row.attributes.size(); ++i) {
    const Attribute& attribute = row.attributes[i];
    const std::int64_t value = instruction.attributes[i];
    if (!attribute.words.empty() && (value < 0 || value >= std::ssize(attribute.words))) {
      fail(ErrorKind::InvalidKernel, instruction.location, "{} is not a valid {} for {}", value,
           attribute.name, row.name);
    }
  }
  const Type type = row.rule(function, instruction);
  if (type.lanes < 1 || type.lanes > max_lanes) {
    fail(ErrorKind::InvalidKernel, instruction.location, "a vector has 1 to {} lanes, not {}",
         max_lanes, type.lanes);
  }
  return type;
}

bool may_divide_by_zero(const Function& function, const Instruction& instruction) {
  if (kind_of(instruction.type.dtype) != Kind::Int ||
      (instruction.op != Op::Divide && instruction.op != Op::Remainder)) {
    return false;
  }
  const auto is_positive = [&](ValueId id) { return is_plainly_positive(function, id); };
  const Instruction& divisor = function[instruction.operands[1]];
  return !is_positive(instruction.operands[1]) &&
         (divisor.op != Op::Max || std::ranges::none_of(divisor.operands, is_positive));
}

bool tests_divisor(const Function& function, const Instruction& instruction) {
  return may_divide_by_zero(function, instruction) &&
         (function.header.checked || instruction.attributes[0] != 0);
}

Effect effect_of(const Function& function, ValueId id) {
  Effect effect = info(function[id].op).effect;
  for (const Block& block : function[id].blocks) {
    for (std::size_t i = 0; i < block.size() && effect != Effect::Ordered; ++i) {
      effect = std::max(effect, effect_of(function, block[i]));
    }
  }
  return effect;
}

} // namespace kiln::detail

// One walk in the order of the text, so every operand has been folded before its users.
#include "ir/src/passes/fold.hpp"

#include "ir/src/default_float_environment.hpp"
#include "ir/src/ops/evaluate.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/passes/identities.hpp"
#include "ir/src/passes/replacements.hpp"

#include <utility>

namespace kiln::detail {
namespace {

bool is_remainder_by_one(const Function& function, const Instruction& instruction) {
  if (instruction.op != Op::Remainder || kind_of(instruction.type.dtype) != Kind::Int) {
    return false;
  }
  const Instruction& divisor = function[instruction.operands[1]];
  return divisor.op == Op::Constant && divisor.attributes[0] == 1;
}

/// The bits of a scalar elementwise instruction, if its constant operands decide them. An index
/// is computed in 64 bits, and stays an instruction if the kernel's indices cannot hold that.
std::optional<std::uint64_t> computed(const Function& function, const Instruction& instruction) {
  if (!is_elementwise(instruction.op) || is_inexact(instruction.op) ||
      instruction.type.lanes != 1) {
    return std::nullopt;
  }
  if (is_remainder_by_one(function, instruction)) {
    return 0;
  }
  std::array<std::uint64_t, 3> bits{};
  for (std::size_t i = 0; i < bits.size(); ++i) {
    const Instruction& operand =
        function[instruction.operands[std::min(i, instruction.operands.size() - 1)]];
    if (operand.op != Op::Constant) {
      return std::nullopt;
    }
    bits[i] = constant_value(operand).bits();
  }
  const auto exact = [](StorageType dtype) { return dtype == index_type ? i64 : dtype; };
  const StorageType from = exact(function[instruction.operands[0]].type.dtype);
  if (can_fault(instruction.op, from) &&
      fault_of(instruction.op, from, bits[0], bits[1]) != ArithmeticFault::None) {
    return std::nullopt;
  }
  std::uint64_t result = 0;
  evaluate(instruction.op, from, exact(instruction.type.dtype),
           {.result = {&result, 1}, .operands = {bits.data(), &bits[1], &bits[2]}});
  const bool fits = extend(result, info(function.lowered(instruction.type.dtype))) == result;
  return fits ? std::optional(result) : std::nullopt;
}

class Folder {
public:
  explicit Folder(Function& function) : function_(function), replacements_(function) {}

  void fold_block(Block& block) { fold_into(block, std::exchange(block, {})); }

private:
  void fold_into(Block& kept, const Block& instructions) {
    for (const ValueId id : instructions) {
      Instruction& instruction = function_[id];
      replacements_.apply(instruction);
      if (has_constant_condition(instruction)) {
        take_branch(kept, id);
      } else if (const std::optional<ValueId> same = equivalent(function_, instruction)) {
        replacements_.add(id, *same);
      } else {
        fold_instruction(instruction);
        kept.push_back(id);
      }
    }
  }

  void fold_instruction(Instruction& instruction) {
    if (const std::optional<std::uint64_t> bits = computed(function_, instruction)) {
      instruction.op = Op::Constant;
      instruction.operands.clear();
      instruction.attributes = {static_cast<std::int64_t>(*bits)};
    }
    for (Block& nested : instruction.blocks) {
      fold_block(nested);
    }
  }

  [[nodiscard]] bool has_constant_condition(const Instruction& instruction) const {
    return (instruction.op == Op::If || instruction.op == Op::Guard) &&
           function_[instruction.operands[0]].op == Op::Constant;
  }

  void take_branch(Block& kept, ValueId id) {
    const Instruction& branch = function_[id];
    const bool holds = function_[branch.operands[0]].attributes[0] != 0;
    if (branch.op == Op::If) {
      fold_into(kept, branch.blocks[holds ? 0 : 1]);
    } else if (holds) {
      fold_into(kept, branch.blocks[0]);
      replacements_.add(id, function_[kept.back()].operands[0]);
      kept.pop_back(); // The yield.
    } else {
      replacements_.add(id, branch.operands[1]);
    }
  }

  Function& function_;
  Replacements replacements_;
};

} // namespace

void fold_constants(Function& function) {
  const DefaultFloatEnvironment environment;
  Folder(function).fold_block(function.body);
}

} // namespace kiln::detail

// One walk backwards, so every user has been seen before the value that it uses.
#include "ir/src/passes/dead_code.hpp"

#include "ir/src/ops/op_table.hpp"

#include <algorithm>
#include <ranges>

namespace kiln::detail {
namespace {

class Sweeper {
public:
  explicit Sweeper(Function& function)
      : function_(function), is_used_(function.instructions.size()),
        is_read_(function.instructions.size()) {
    walk(function, function.body, [&](ValueId id) {
      if (function[id].op == Op::Get) {
        is_read_[index_of(function[id].operands[0])] = true;
      }
    });
  }

  void sweep_block(Block& block) {
    const auto jump =
        std::ranges::find_if(block, [&](ValueId id) { return is_jump(function_[id].op); });
    Block kept;
    for (const ValueId id : std::views::reverse(
             std::ranges::subrange(block.begin(), jump == block.end() ? jump : jump + 1))) {
      if (sweep_instruction(id)) {
        kept.push_back(id);
      }
    }
    block.assign(kept.rbegin(), kept.rend());
  }

private:
  [[nodiscard]] bool matters_unused(ValueId id) const {
    const Instruction& instruction = function_[id];
    switch (instruction.op) {
    case Op::Shared:
    case Op::Local:
    case Op::Var: return false;
    case Op::Set: return is_read_[index_of(instruction.operands[0])];
    case Op::Yield: return true;
    default: return effect_of(function_, id) == Effect::Ordered;
    }
  }

  /// Says whether it stays.
  bool sweep_instruction(ValueId id) {
    if (!is_used_[index_of(id)] && !matters_unused(id)) {
      return false;
    }
    Instruction& instruction = function_[id];
    for (Block& nested : instruction.blocks) {
      sweep_block(nested);
    }
    if (instruction.op == Op::If && std::ranges::all_of(instruction.blocks, std::ranges::empty)) {
      return false;
    }
    for (const ValueId operand : instruction.operands) {
      is_used_[index_of(operand)] = true;
    }
    return true;
  }

  Function& function_;
  std::vector<bool> is_used_;
  std::vector<bool> is_read_;
};

} // namespace

void remove_dead_code(Function& function) { Sweeper(function).sweep_block(function.body); }

} // namespace kiln::detail

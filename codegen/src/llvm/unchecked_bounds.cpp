// One walk in the order of the text. Every instruction that stays keeps its id, for its faults.
#include "codegen/src/llvm/unchecked_bounds.hpp"

#include "ir/src/ops/op_table.hpp"
#include "ir/src/passes/fold.hpp"
#include "ir/src/passes/replacements.hpp"

#include <utility>

namespace kiln::detail::native {
namespace {

void remove_from(Function& function, Block& block, Replacements& replacements) {
  for (const ValueId id : std::exchange(block, {})) {
    Instruction& instruction = function[id];
    replacements.apply(instruction);
    if (instruction.op == Op::Bounded && !is_checked(instruction)) {
      replacements.add(id, instruction.operands[0]);
      continue;
    }
    for (Block& nested : instruction.blocks) {
      remove_from(function, nested, replacements);
    }
    block.push_back(id);
  }
}

} // namespace

void fold_unchecked_bounds(Function& function) {
  Replacements replacements(function);
  remove_from(function, function.body, replacements);
  fold_constants(function);
}

} // namespace kiln::detail::native

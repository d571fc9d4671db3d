// Numbers the instructions that the body reaches, and moves each to its number.
#include "ir/src/function/compact.hpp"

namespace kiln::detail {

Function compacted(Function function) {
  Block reached;
  std::vector<ValueId> new_ids(function.instructions.size());
  walk(function, function.body, [&](ValueId id) {
    new_ids[index_of(id)] = static_cast<ValueId>(reached.size());
    reached.push_back(id);
  });
  const auto renumber = [&](llvm::MutableArrayRef<ValueId> ids) {
    for (ValueId& id : ids) {
      id = new_ids[index_of(id)];
    }
  };

  std::vector<Instruction> kept;
  kept.reserve(reached.size());
  for (const ValueId id : reached) {
    Instruction& instruction = kept.emplace_back(std::move(function[id]));
    renumber(instruction.operands);
    for (Block& block : instruction.blocks) {
      renumber(block);
    }
  }
  function.instructions = std::move(kept);
  renumber(function.body);
  return function;
}

} // namespace kiln::detail

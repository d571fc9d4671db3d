// Lists what each instruction needs, and follows those lists from the roots.
#include "ir/src/function/slice.hpp"

#include "ir/src/ops/op_table.hpp"

#include <optional>

namespace kiln::detail {
namespace {

/// What instructions need besides their operands.
class HiddenNeeds {
public:
  explicit HiddenNeeds(const Function& function)
      : function_(function), needs_(function.instructions.size()) {
    visit(function.body, std::nullopt, std::nullopt);
  }

  [[nodiscard]] const Block& of(ValueId id) const { return needs_[index_of(id)]; }
  [[nodiscard]] const Block& returns() const { return returns_; }

private:
  void visit(const Block& block, std::optional<ValueId> owner, std::optional<ValueId> loop) {
    for (const ValueId id : block) {
      const Instruction& instruction = function_[id];
      if (owner) {
        needs_[index_of(id)].push_back(*owner);
      }
      if (instruction.op == Op::Return) {
        returns_.push_back(id);
      } else if (instruction.op == Op::Set) {
        needs_[index_of(instruction.operands[0])].push_back(id);
      } else if (instruction.op == Op::Yield && owner) {
        needs_[index_of(*owner)].push_back(id);
      } else if (is_jump(instruction.op) && loop) {
        needs_[index_of(*loop)].push_back(id);
      }
      for (const Block& inner : instruction.blocks) {
        visit(inner, id, is_loop(instruction.op) ? id : loop);
      }
    }
  }

  const Function& function_;
  std::vector<Block> needs_;
  Block returns_;
};

} // namespace

std::vector<bool> slice_of(const Function& function, std::span<const ValueId> roots,
                           std::span<const ValueId> given) {
  const HiddenNeeds hidden(function);
  std::vector<bool> is_needed(function.instructions.size());
  Block pending = hidden.returns();
  pending.insert(pending.end(), roots.begin(), roots.end());
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (is_needed[index_of(id)] || std::ranges::find(given, id) != given.end()) {
      continue;
    }
    is_needed[index_of(id)] = true;
    pending.insert(pending.end(), function[id].operands.begin(), function[id].operands.end());
    pending.insert(pending.end(), hidden.of(id).begin(), hidden.of(id).end());
  }
  return is_needed;
}

} // namespace kiln::detail

// One walk notes what each instruction depends on, and a search from the condition follows that.
#include "ir/src/function/stray_effect.hpp"

#include "ir/src/ops/op_table.hpp"

#include <unordered_map>

namespace kiln::detail {
namespace {

class StrayEffectFinder {
public:
  StrayEffectFinder(const Function& function, const Block& block) : function_(function) {
    add_block(block, std::nullopt, std::nullopt);
  }

  std::optional<ValueId> stray_effect(ValueId condition) {
    for (Block needed{condition}; !needed.empty();) {
      const auto node = inputs_.extract(needed.back());
      needed.pop_back();
      if (node) {
        needed.insert(needed.end(), node.mapped().begin(), node.mapped().end());
      }
    }
    for (const ValueId id : effects_) {
      if (inputs_.contains(id)) {
        return id;
      }
    }
    return std::nullopt;
  }

private:
  void add_block(const Block& block, std::optional<ValueId> owner, std::optional<ValueId> loop) {
    for (const ValueId id : block) {
      const Instruction& instruction = function_[id];
      inputs_[id] = {instruction.operands.begin(), instruction.operands.end()};
      if (owner) {
        inputs_[id].push_back(*owner);
      }
      if (const std::optional<ValueId> steered = steered_by(instruction, owner, loop)) {
        inputs_[*steered].push_back(id);
      } else if (is_seen_by_others(instruction.op)) {
        effects_.push_back(id);
      }
      if (!is_ptx(instruction.op)) { // Its body only stands in for it.
        for (const Block& nested : instruction.blocks) {
          add_block(nested, id, is_loop(instruction.op) ? id : loop);
        }
      }
    }
  }

  /// The instruction of the stretch that this one acts on, if it acts on nothing else.
  [[nodiscard]] std::optional<ValueId> steered_by(const Instruction& instruction,
                                                  std::optional<ValueId> owner,
                                                  std::optional<ValueId> loop) const {
    switch (instruction.op) {
    case Op::Yield: return owner;
    case Op::Break:
    case Op::Continue: return loop;
    case Op::Set:
    case Op::Store: {
      const ValueId place = instruction.operands[0];
      const bool is_own = is_of_one_unit(function_[place].op) && inputs_.contains(place);
      return is_own ? std::optional(place) : std::nullopt;
    }
    default: return std::nullopt;
    }
  }

  static bool is_of_one_unit(Op op) { return op == Op::Var || op == Op::Local; }

  static bool is_seen_by_others(Op op) {
    const Effect effect = info(op).effect;
    return effect == Effect::Collective ||
           (effect == Effect::Ordered && !is_of_one_unit(op) && op != Op::If && !is_loop(op));
  }

  const Function& function_;
  /// For each instruction of the stretch that the search has not reached, what it depends on.
  std::unordered_map<ValueId, Block> inputs_;
  Block effects_;
};

} // namespace

std::optional<ValueId> find_stray_effect(const Function& function, const Block& stretch,
                                         ValueId condition) {
  return StrayEffectFinder(function, stretch).stray_effect(condition);
}

} // namespace kiln::detail

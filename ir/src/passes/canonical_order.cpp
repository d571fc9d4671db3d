// Ranks instructions by first use, then sorts each run between two effects.
#include "ir/src/passes/canonical_order.hpp"

#include "ir/src/ops/op_table.hpp"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

namespace kiln::detail {
namespace {

class Orderer {
public:
  explicit Orderer(Function& function)
      : function_(function), effects_(function.instructions.size()),
        ranks_(function.instructions.size(), unused), is_early_(function.instructions.size()) {
    walk(function, function.body,
         [&](ValueId id) { effects_[index_of(id)] = effect_of(function, id); });
  }

  /// The effects have the same order under every compiler, so the ranks follow from them.
  void rank_block(const Block& block) {
    for (const ValueId id : block) {
      if (is_anchor(id)) {
        rank_with_inputs(id);
        for (const Block& nested : function_[id].blocks) {
          rank_block(nested);
        }
      }
    }
  }

  void sort_block(Block& block) {
    std::erase_if(block, [&](ValueId id) { return ranks_[index_of(id)] == unused; });
    auto first = block.begin();
    while (first != block.end()) {
      const auto last = std::find_if(first, block.end(), [&](ValueId id) { return is_anchor(id); });
      sort_run({first, last});
      first = last == block.end() ? last : last + 1;
    }
    for (const ValueId id : block) {
      for (Block& nested : function_[id].blocks) {
        sort_block(nested);
      }
    }
  }

private:
  static constexpr std::size_t unused = 0;

  [[nodiscard]] bool is_anchor(ValueId id) const {
    return effects_[index_of(id)] == Effect::Ordered || function_[id].op == Op::Yield;
  }

  /// The operands; for a guard or a ptx without effects, its `yield` too.
  [[nodiscard]] std::size_t input_count(ValueId id) const {
    const Instruction& instruction = function_[id];
    return instruction.operands.size() + (!is_anchor(id) && yields(instruction, 0) ? 1 : 0);
  }

  [[nodiscard]] ValueId input(ValueId id, std::size_t position) const {
    const Instruction& instruction = function_[id];
    return position < instruction.operands.size() ? instruction.operands[position]
                                                  : instruction.blocks[0].back();
  }

  /// A post-order walk with its own stack, since a chain of values can be very long.
  void rank_with_inputs(ValueId root) {
    stack_.emplace_back(root, 0);
    while (!stack_.empty()) {
      const ValueId id = stack_.back().first;
      const std::size_t position = stack_.back().second++;
      if (position == input_count(id)) {
        ranks_[index_of(id)] = ++last_rank_;
        stack_.pop_back();
      } else if (ranks_[index_of(input(id, position))] == unused) {
        stack_.emplace_back(input(id, position), 0);
      }
    }
  }

  void mark_inputs_early(ValueId id) {
    for (const ValueId operand : function_[id].operands) {
      is_early_[index_of(operand)] = true;
    }
    for (const Block& block : function_[id].blocks) {
      for (const ValueId nested : block) {
        if (ranks_[index_of(nested)] != unused) {
          mark_inputs_early(nested);
        }
      }
    }
  }

  void sort_run(std::span<ValueId> run) {
    // A CPU runs ahead by itself, and has too few registers for values that wait.
    const bool hoists_loads = !function_.header.target.is_cpu();
    for (const ValueId id : run) {
      is_early_[index_of(id)] = hoists_loads && effects_[index_of(id)] == Effect::Loads;
    }
    for (const ValueId id : std::views::reverse(run)) {
      if (is_early_[index_of(id)]) {
        mark_inputs_early(id);
      }
    }
    // A rank fits 32 bits, as an id does. Plain numbers sort several times as fast as ids would.
    keys_.clear();
    for (const ValueId id : run) {
      keys_.push_back((std::uint64_t{ranks_[index_of(id)]} << 32U) | index_of(id));
    }
    std::ranges::sort(keys_);
    auto next = run.begin();
    for (const bool is_early : {true, false}) {
      for (const std::uint64_t key : keys_) {
        const auto id = static_cast<ValueId>(static_cast<std::uint32_t>(key));
        if (is_early_[index_of(id)] == is_early) {
          *next++ = id;
        }
      }
    }
  }

  Function& function_;
  std::vector<Effect> effects_;
  std::vector<std::size_t> ranks_;
  std::vector<bool> is_early_;
  std::vector<std::pair<ValueId, std::size_t>> stack_;
  std::vector<std::uint64_t> keys_;
  std::size_t last_rank_ = unused;
};

} // namespace

void order_canonically(Function& function) {
  Orderer orderer(function);
  orderer.rank_block(function.body);
  orderer.sort_block(function.body);
}

} // namespace kiln::detail

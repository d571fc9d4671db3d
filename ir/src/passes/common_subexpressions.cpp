// Keeps the instructions that are in sight in a hash set.
#include "ir/src/passes/common_subexpressions.hpp"

#include "ir/src/ops/op_table.hpp"
#include "ir/src/passes/replacements.hpp"

#include <llvm/ADT/DenseSet.h>

#include <algorithm>
#include <bit>

namespace kiln::detail {
namespace {

/// An instruction as a key.
struct Expression {
  const Instruction* instruction;
  unsigned hash = 0;
  /// If it reads a place: how many effects came before it.
  std::size_t epoch = 0;
};

// NOLINTBEGIN(readability-identifier-naming): the names are LLVM's.
struct ExpressionTraits {
  using Pointers = llvm::DenseMapInfo<const Instruction*>;

  static Expression getEmptyKey() { return {Pointers::getEmptyKey()}; }
  static Expression getTombstoneKey() { return {Pointers::getTombstoneKey()}; }
  static unsigned getHashValue(const Expression& key) { return key.hash; }

  static bool isEqual(const Expression& left, const Expression& right) {
    if (left.instruction == right.instruction) {
      return true;
    }
    if (left.hash == 0 || left.hash != right.hash || left.epoch != right.epoch) {
      return false;
    }
    const Instruction& a = *left.instruction;
    const Instruction& b = *right.instruction;
    return a.op == b.op && a.type == b.type && a.operands == b.operands &&
           a.attributes == b.attributes && a.name == b.name;
  }
};
// NOLINTEND(readability-identifier-naming)

/// The hash is never 0, which is that of the set's own markers.
Expression key_for(const Instruction& instruction, std::size_t epoch) {
  std::uint64_t hash = epoch;
  const auto mix = [&](auto value) {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    hash = std::rotl((hash ^ static_cast<std::uint64_t>(value)) * golden_ratio, 32);
  };
  mix(instruction.op);
  mix(instruction.type.dtype);
  mix(instruction.type.lanes);
  std::ranges::for_each(instruction.operands, mix);
  std::ranges::for_each(instruction.attributes, mix);
  std::ranges::for_each(instruction.name, mix);
  return {
      .instruction = &instruction, .hash = static_cast<unsigned>(hash) | 1U << 31U, .epoch = epoch};
}

class Merger {
public:
  explicit Merger(Function& function) : function_(function), replacements_(function) {
    // Where they are unchecked, the back end's compiler merges such loads itself.
    merges_inputs_ = function.header.checked && !function.header.overlapping;
    walk(function, function.body, [&](ValueId id) {
      merges_inputs_ = merges_inputs_ && function[id].op != Op::AwaitPrevious;
    });
  }

  void merge_block(Block& block) {
    const std::size_t outer = added_.size();
    Block kept;
    for (const ValueId id : block) {
      if (keep(id)) {
        kept.push_back(id);
      }
    }
    block = std::move(kept);
    for (; added_.size() > outer; added_.pop_back()) {
      in_sight_.erase(added_.back());
    }
  }

private:
  bool keep(ValueId id) {
    Instruction& instruction = function_[id];
    replacements_.apply(instruction);
    const Effect effect = info(instruction.op).effect;
    epoch_ += effect == Effect::Ordered ? 1 : 0;
    bool has_body = false;
    for (Block& nested : instruction.blocks) {
      has_body = has_body || !nested.empty();
      merge_block(nested);
    }
    if (has_body || effect == Effect::Ordered || effect == Effect::Collective ||
        instruction.op == Op::Yield) {
      return true;
    }

    const bool is_constant = merges_inputs_ && is_plain_load(instruction.op) &&
                             function_[instruction.operands[0]].type.space == Space::In;
    const bool reads = (effect == Effect::ReadsVar || effect == Effect::Loads) && !is_constant;
    const auto [first, is_new] = in_sight_.insert(key_for(instruction, reads ? epoch_ : 0));
    if (is_new) {
      added_.push_back(*first);
    } else {
      replacements_.add(id,
                        static_cast<ValueId>(first->instruction - function_.instructions.data()));
    }
    return is_new;
  }

  Function& function_;
  Replacements replacements_;
  llvm::DenseSet<Expression, ExpressionTraits> in_sight_;
  /// The expressions in sight, in order of addition, so that the innermost block's are last.
  std::vector<Expression> added_;
  std::size_t epoch_ = 0;
  /// Whether loads of an `In` merge across effects, since nothing writes it while the kernel runs.
  bool merges_inputs_ = false;
};

} // namespace

void merge_common_subexpressions(Function& function) {
  Merger(function).merge_block(function.body);
}

} // namespace kiln::detail

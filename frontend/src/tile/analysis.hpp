// What the instructions that have been appended so far show about a value.
#pragma once

#include "ir/src/function/expansion.hpp"

#include <unordered_map>

namespace kiln::detail {

/// The greatest power of two, up to 256, that an integer is sure to be a multiple of.
int known_multiple(const ir::Value& integer);

/// Finds values and conditions that plainly differ within a team. It accepts whatever it cannot
/// follow, such as a shuffle or a variable that has been assigned.
class DivergenceFinder {
public:
  /// Says that a `break`, a `continue` or a `return` stands at the end of the current block.
  void note_jump(const Expansion& expansion, Op jump);

  /// A branch or a loop that keeps some of the current team's units from the current block: an open
  /// one, or one around an earlier jump.
  std::optional<ValueId> find(const Expansion& expansion);
  bool varies(const Expansion& expansion, ValueId id);

private:
  /// In order of precedence.
  enum class Agreement : std::uint8_t { Uniform, Varying, Unknown };

  struct Finding {
    Agreement agreement = Agreement::Uniform;
    /// Each unit's value, if that follows from its position and constants.
    std::vector<std::uint64_t> by_unit{};
    /// Whether those are only the first cube's, as for an `absolute_pos`.
    bool is_of_first_cube = false;
  };

  struct Jump {
    /// The loop whose lap it ends. A `return` has none.
    std::optional<ValueId> loop;
    std::vector<Expansion::OpenBlock> blocks;
  };

  std::optional<ValueId> find_among(const Expansion& expansion,
                                    std::span<const Expansion::OpenBlock> blocks);
  const Finding& finding_of(const Function& function, ValueId id);
  Finding examine(const Function& function, ValueId id);
  [[nodiscard]] Finding from_values(std::vector<std::uint64_t> by_unit,
                                    bool is_of_first_cube = false) const;

  UnitGroups teams_;
  std::vector<Jump> jumps_;
  std::unordered_map<ValueId, Finding> findings_;
};

/// The ids of the instructions that were appended between two moments.
struct IdRange {
  ValueId first{};
  ValueId stop{};

  [[nodiscard]] bool contains(ValueId id) const { return first <= id && id < stop; }
};

/// The first instruction in or under the block for which `holds(instruction)`, if any.
template <class Test>
std::optional<ValueId> find_in(const Function& function, const Block& block, const Test& holds) {
  std::optional<ValueId> found;
  walk(function, block, [&](ValueId id) { found = !found && holds(function[id]) ? id : found; });
  return found;
}

/// Whether an instruction in or under the block has one of these operations.
inline bool has_op(const Function& function, const Block& block, std::initializer_list<Op> ops) {
  const auto is_listed = [&](const Instruction& own) {
    return std::ranges::count(ops, own.op) > 0;
  };
  return find_in(function, block, is_listed).has_value();
}

} // namespace kiln::detail

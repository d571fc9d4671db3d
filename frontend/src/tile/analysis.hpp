// What the instructions that have been appended so far show about a value.
#pragma once

#include "ir/src/function/expansion.hpp"

#include <unordered_map>

namespace kiln::detail {

/// The greatest power of two, up to 256, that an integer is sure to be a multiple of.
int known_multiple(const ir::Value& integer);

/// Finds conditions that plainly differ within a team. It accepts whatever it cannot follow, such
/// as a variable or a shuffle, and leaves that to the simulator.
class DivergenceFinder {
public:
  /// The branch or loop, among those open in the current team, whose units may part ways.
  std::optional<ValueId> find(const Expansion& expansion);

private:
  /// In order of precedence.
  enum class Agreement : std::uint8_t { Uniform, Varying, Unknown };

  struct Finding {
    Agreement agreement = Agreement::Uniform;
    /// Each unit's value, if that follows from its position and constants.
    std::vector<std::uint64_t> by_unit{};
  };

  const Finding& finding_of(const Function& function, ValueId id);
  Finding examine(const Function& function, ValueId id);
  [[nodiscard]] Finding from_values(std::vector<std::uint64_t> by_unit) const;

  UnitGroups teams_;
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

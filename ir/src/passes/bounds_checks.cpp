// Carries what the branches and loops around an instruction say of its subscript.
#include "ir/src/passes/bounds_checks.hpp"

#include "ir/src/ops/op_table.hpp"

#include <algorithm>
#include <array>
#include <optional>

namespace kiln::detail {
namespace {

/// A constant that is not negative.
std::optional<std::int64_t> natural(const Instruction& value) {
  return value.op == Op::Constant && value.attributes[0] >= 0 ? std::optional(value.attributes[0])
                                                              : std::nullopt;
}

class CheckPlacer {
public:
  explicit CheckPlacer(Function& function)
      : function_(function), is_strided_(function.instructions.size()) {
    walk(function, function.body, [&](ValueId id) {
      const Op op = function[id].op;
      if (is_tensor_fact(op) && op != Op::Len && op != Op::Shape) {
        is_strided_[index_of(function[id].operands[0])] = true;
      }
    });
  }

  void mark_block(const Block& block) {
    for (const ValueId id : block) {
      Instruction& instruction = function_[id];
      if (is_checkable(instruction.op) && !is_plainly_inside(instruction)) {
        instruction.attributes.back() = 1;
      }
      const std::size_t outer = limits_.size();
      note_limit(id);
      for (const Block& nested : instruction.blocks) {
        mark_block(nested);
        limits_.resize(outer); // It holds in the first block only.
      }
    }
  }

private:
  /// 0 <= index < limit.
  struct Limit {
    ValueId index;
    ValueId limit;
  };

  [[nodiscard]] bool is_natural(ValueId id) const {
    const Instruction& value = function_[id];
    if (value.op == Op::For) { // With a longer step, the counter could wrap round.
      return natural(function_[value.operands[2]]) == 1 && is_natural(value.operands[0]);
    }
    return (value.op >= Op::UnitPos && value.op <= Op::AbsolutePos) || natural(value);
  }

  void note_limit(ValueId id) {
    const Instruction& owner = function_[id];
    if (owner.op == Op::For && is_natural(id)) {
      limits_.push_back({.index = id, .limit = owner.operands[1]});
    } else if (owner.op == Op::If || owner.op == Op::Guard) {
      const Instruction& condition = function_[owner.operands[0]];
      if (condition.op == Op::Less && is_natural(condition.operands[0])) {
        limits_.push_back({.index = condition.operands[0], .limit = condition.operands[1]});
      }
    }
  }

  template <class Test> [[nodiscard]] bool has_limit(ValueId index, const Test& test) const {
    return std::ranges::any_of(
        limits_, [&](Limit known) { return known.index == index && test(function_[known.limit]); });
  }

  [[nodiscard]] bool is_below(ValueId index, std::int64_t length) const {
    const Instruction& value = function_[index];
    const Dim3 units = function_.header.cube_dim;
    if (value.op == Op::UnitPos &&
        std::array{units.x, units.y, units.z, units.count()}.at(value.attributes[0]) <= length) {
      return true;
    }
    return natural(value).value_or(length) < length ||
           has_limit(
               index,
               [&](const Instruction& limit) {
                 return natural(limit) && limit.attributes[0] <= length;
               });
  }

  [[nodiscard]] bool is_plainly_inside(const Instruction& instruction) const {
    const ValueId array = instruction.operands[0];
    const ValueId index = instruction.operands[1];
    if (instruction.op == Op::Bounded) {
      return is_below(index, natural(function_[instruction.operands[2]]).value_or(0));
    }
    if (is_tensor(function_[array].type)) {
      return !is_strided_[index_of(array)] && has_limit(index, [&](const Instruction& limit) {
        return limit.op == Op::Len && limit.operands[0] == array;
      });
    }
    return function_[array].op != Op::Remote && is_below(index, function_[array].attributes[0]);
  }

  Function& function_;
  /// By `index_of`: whether a launch may pass a view, whose storage can be shorter than its `len`.
  std::vector<bool> is_strided_;
  std::vector<Limit> limits_;
};

} // namespace

void add_bounds_checks(Function& function) {
  if (function.header.checked) {
    CheckPlacer(function).mark_block(function.body);
  }
}

} // namespace kiln::detail

// One walk that keeps an interval for each integer, narrowed by the conditions that hold.
#include "ir/src/passes/bounds_checks.hpp"

#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/passes/intervals.hpp"

#include <algorithm>
#include <optional>

namespace kiln::detail {
namespace {

/// How deep into a condition's `and`, `or` and `not` to look, which keeps the pass linear.
constexpr int deepest_condition = 5;

class CheckPlacer {
public:
  explicit CheckPlacer(Function& function)
      : function_(function), is_strided_(function.instructions.size()),
        intervals_(function.instructions.size()), limits_(function.instructions.size()) {
    walk(function, function.body, [&](ValueId id) {
      const Op op = function[id].op;
      if (is_tensor_fact(op) && op != Op::Len && op != Op::Shape) {
        is_strided_[index_of(function[id].operands[0])] = true;
      }
    });
  }

  void mark_block(const Block& block) {
    const std::size_t outer = narrowed_.size();
    for (const ValueId id : block) {
      Instruction& instruction = function_[id];
      if (is_checkable(instruction.op) && !is_inside(instruction)) {
        instruction.attributes.back() = 1;
      }
      if (instruction.type.space == Space::Value && kind_of(instruction.type.dtype) == Kind::Int) {
        intervals_[index_of(id)] = interval_of(function_, instruction, intervals_);
      }
      mark_blocks_of(id);
    }
    forget_since(outer);
  }

private:
  /// What was known of a value before a condition said more.
  struct Knowledge {
    ValueId value;
    Interval interval;
    std::optional<ValueId> limit;
  };

  void mark_blocks_of(ValueId id) {
    const Instruction& owner = function_[id];
    const bool has_condition = owner.op == Op::If || owner.op == Op::Guard;
    for (std::size_t i = 0; i < owner.blocks.size(); ++i) {
      const std::size_t outer = narrowed_.size();
      if (has_condition) {
        assume(owner.operands[0], i == 0, deepest_condition);
      } else if (owner.op == Op::For && interval(owner.operands[2]).lowest > 0) {
        assume_less(id, owner.operands[1], 1);
      }
      mark_block(owner.blocks[i]);
      forget_since(outer);
    }
    if (owner.op == Op::If && !owner.blocks[0].empty() &&
        is_jump(function_[owner.blocks[0].back()].op)) {
      assume(owner.operands[0], false, deepest_condition);
    }
  }

  void assume(ValueId id, bool holds, int depth) {
    const Instruction& condition = function_[id];
    const llvm::ArrayRef<ValueId> operands = condition.operands;
    const Op op = condition.op;
    if (depth > 0 && (op == Op::Not || op == (holds ? Op::And : Op::Or))) {
      for (const ValueId part : operands) {
        assume(part, holds != (op == Op::Not), depth - 1);
      }
    } else if (op >= Op::Less && op <= Op::GreaterEqual &&
               kind_of(function_[operands[0]].type.dtype) == Kind::Int) {
      const bool rises = (op == Op::Less || op == Op::LessEqual) == holds;
      const bool is_strict = (op == Op::Less || op == Op::Greater) == holds;
      assume_less(operands[rises ? 0 : 1], operands[rises ? 1 : 0], is_strict ? 1 : 0);
    }
  }

  /// low + gap <= high.
  void assume_less(ValueId low, ValueId high, int gap) {
    for (const ValueId value : {low, high}) {
      narrowed_.push_back({value, interval(value), limits_[index_of(value)]});
    }
    // An interval is never empty, even where the condition cannot hold.
    Interval& below = intervals_[index_of(low)];
    Interval& above = intervals_[index_of(high)];
    below.highest = std::clamp(above.highest - gap, below.lowest, below.highest);
    above.lowest = std::clamp(below.lowest + gap, above.lowest, above.highest);
    if (gap > 0 && function_[high].op == Op::Len) {
      limits_[index_of(low)] = function_[high].operands[0];
    }
  }

  void forget_since(std::size_t count) {
    for (; narrowed_.size() > count; narrowed_.pop_back()) {
      intervals_[index_of(narrowed_.back().value)] = narrowed_.back().interval;
      limits_[index_of(narrowed_.back().value)] = narrowed_.back().limit;
    }
  }

  [[nodiscard]] Interval interval(ValueId id) const { return intervals_[index_of(id)]; }

  [[nodiscard]] bool is_below(ValueId value, Interval::Bound length) const {
    return interval(value).is_within({0, length - 1});
  }

  [[nodiscard]] bool is_inside(const Instruction& instruction) const {
    const llvm::ArrayRef<ValueId> operands = instruction.operands;
    if (instruction.op == Op::Bounded) {
      return is_below(operands[1], interval(operands[2]).lowest);
    }
    return std::ranges::all_of(subscripts_of(function_, instruction), [&](Subscript subscript) {
      return is_inside(operands[subscript.array], operands[subscript.array + 1], subscript.vectors);
    });
  }

  [[nodiscard]] bool is_inside(ValueId place, ValueId index, std::int64_t vectors) const {
    const Instruction& array = function_[place];
    if (is_tensor(array.type)) {
      return !is_strided_[index_of(place)] && interval(index).lowest >= 0 &&
             limits_[index_of(index)] == place;
    }
    if (array.op == Op::Remote) {
      return is_below(array.operands[1], function_.header.cluster_dim.count()) &&
             is_inside(array.operands[0], index, vectors);
    }
    return is_below(index, array.attributes[0] - vectors + 1);
  }

  Function& function_;
  /// These three are by `index_of`. A strided tensor's storage can be shorter than its `len`.
  std::vector<bool> is_strided_;
  std::vector<Interval> intervals_;
  /// A tensor whose `len` the value is less than.
  std::vector<std::optional<ValueId>> limits_;
  std::vector<Knowledge> narrowed_;
};

} // namespace

void add_bounds_checks(Function& function) {
  if (function.header.checked) {
    CheckPlacer(function).mark_block(function.body);
  }
}

} // namespace kiln::detail

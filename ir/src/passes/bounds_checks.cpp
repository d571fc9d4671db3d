// One walk that keeps an interval for each integer, narrowed by the conditions that hold.
#include "ir/src/passes/bounds_checks.hpp"

#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/passes/known_ranges.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

class CheckPlacer {
public:
  explicit CheckPlacer(Function& function)
      : function_(function), is_strided_(function.instructions.size()), known_(function) {
    walk(function, function.body, [&](ValueId id) {
      const Op op = function[id].op;
      if (op == Op::Stride || op == Op::BufferStart || op == Op::BufferLen) {
        is_strided_[index_of(function[id].operands[0])] = true;
      }
    });
  }

  void run() {
    known_.walk(function_.body, [&](ValueId id) {
      Instruction& instruction = function_[id];
      if (function_.header.checked ? is_checkable(instruction.op) && !is_checked(instruction)
                                   : is_checked(instruction)) {
        instruction.attributes.back() = is_inside(instruction) ? 0 : 1;
      }
      if (is_integer_value(instruction.type)) {
        known_.define(id, interval_of(function_, instruction, known_.intervals(),
                                      function_.lowered(instruction.type.dtype)));
      }
    });
  }

private:
  [[nodiscard]] bool is_below(ValueId value, Interval::Bound length) const {
    return known_[value].is_within({0, length - 1});
  }

  [[nodiscard]] bool is_inside(const Instruction& instruction) const {
    const llvm::ArrayRef<ValueId> operands = instruction.operands;
    if (instruction.op == Op::Bounded) {
      return is_below(operands[1], known_[operands[2]].lowest);
    }
    const auto fits = [&](ValueId id) { return known_[id].is_within(all_values(i32)); };
    if (is_box_copy(instruction.op) &&
        !std::ranges::all_of(TmaOperands(function_, instruction).coordinates, fits)) {
      return false;
    }
    return std::ranges::all_of(subscripts_of(function_, instruction), [&](Subscript subscript) {
      const ValueId place = operands[subscript.array];
      const ValueId index = operands[subscript.array + 1];
      return is_inside(place, index, subscript.vectors) || is_element(place, index, subscript);
    });
  }

  /// Whether the index is that of one of a tensor's elements: a sum with a term for each axis, in
  /// order, which is a coordinate that is inside times its stride. An aligned vector lies within a
  /// dense row, so its last term is a bare coordinate.
  [[nodiscard]] bool is_element(ValueId tensor, ValueId index, Subscript subscript) const {
    const Instruction& parameter = function_[tensor];
    const bool is_in_dense_row = subscript.is_aligned && subscript.vectors > 1;
    if (!is_tensor(parameter.type) || parameter.type.lanes != 1 || parameter.attributes[0] == 0 ||
        (subscript.vectors > 1 && !is_in_dense_row)) {
      return false;
    }
    const std::int64_t last = parameter.attributes[0] - 1;
    for (std::int64_t axis = last; axis >= 0; --axis) {
      const Instruction& sum = function_[index];
      if (axis > 0 && sum.op != Op::Add) {
        return false;
      }
      const ValueId term = axis > 0 ? sum.operands[1] : index;
      if (axis == last && is_in_dense_row ? !known_.is_inside(term, {tensor, axis})
                                          : !steps_inside(function_[term], tensor, axis)) {
        return false;
      }
      index = axis > 0 ? sum.operands[0] : index;
    }
    return true;
  }

  [[nodiscard]] bool steps_inside(const Instruction& term, ValueId tensor,
                                  std::int64_t axis) const {
    if (term.op != Op::Multiply) {
      return false;
    }
    const Instruction& stride = function_[term.operands[1]];
    return stride.op == Op::Stride && stride.operands[0] == tensor &&
           stride.attributes[0] == axis && known_.is_inside(term.operands[0], {tensor, axis});
  }

  [[nodiscard]] bool is_inside(ValueId place, ValueId index, std::int64_t vectors) const {
    const Instruction& array = function_[place];
    if (is_tensor(array.type)) {
      return vectors == 1 && !is_strided_[index_of(place)] &&
             known_.is_inside(index, {.tensor = place});
    }
    if (array.op == Op::Remote) {
      return is_below(array.operands[1], function_.header.cluster_dim.count()) &&
             is_inside(array.operands[0], index, vectors);
    }
    return is_below(index, array.attributes[0] - vectors + 1);
  }

  Function& function_;
  /// By `index_of`. A strided tensor's storage can be shorter than its `len`.
  std::vector<bool> is_strided_;
  KnownRanges known_;
};

} // namespace

void add_bounds_checks(Function& function) {
  if (function.header.checked || std::ranges::any_of(function.instructions, is_checked)) {
    CheckPlacer(function).run();
  }
}

} // namespace kiln::detail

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
    if (is_tma_copy(instruction.op) &&
        !std::ranges::all_of(TmaOperands(function_, instruction).coordinates, fits)) {
      return false;
    }
    return std::ranges::all_of(subscripts_of(function_, instruction), [&](Subscript subscript) {
      return is_inside(operands[subscript.array], operands[subscript.array + 1], subscript.vectors);
    });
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

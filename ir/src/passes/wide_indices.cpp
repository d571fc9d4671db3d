// Follows each index's 64-bit value as an interval. A place starts as narrow, and the walk is made
// again if one that was read as narrow turns out to be wide.
#include "ir/src/passes/wide_indices.hpp"

#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/passes/known_ranges.hpp"

#include <algorithm>
#include <bitset>

namespace kiln::detail {
namespace {

/// After this many walks every place is taken to be wide, which keeps the time linear.
constexpr int most_walks = 4;

constexpr Interval within_span{1 - max_32_bit_index, max_32_bit_index - 1};

bool is_place(Op op) {
  return op == Op::Var || op == Op::Shared || op == Op::Local || op == Op::Guard;
}

bool fits(Interval interval) { return interval.is_within(all_values(i32)); }

/// A sum of coordinates times their strides, along different axes of one tensor. It stays within
/// the tensor's span, though no interval of its terms says so.
struct Offset {
  ValueId tensor{};
  std::bitset<max_parameter_rank> axes{};
};

class WidthFinder {
public:
  explicit WidthFinder(const Function& function)
      : function_(function), is_wide_(function.instructions.size()),
        guard_of_(function.instructions.size()), offsets_(function.instructions.size()) {}

  std::vector<bool> run() {
    for (int walks = 0; std::exchange(has_changed_, false); ++walks) {
      widens_all_places_ = walks == most_walks;
      KnownRanges known(function_);
      known.walk(function_.body, [&](ValueId id) { visit(known, id); });
    }
    return is_wide_;
  }

private:
  void visit(KnownRanges& known, ValueId id) {
    const Instruction& instruction = function_[id];
    const TypedOperands typed = typed_operands(instruction);
    bool is_wide = false;
    for (std::size_t i = typed.first; i < typed.stop; ++i) {
      const ValueId operand = instruction.operands[i];
      is_wide = is_wide || (function_[operand].type.dtype == index_type && !fits(known[operand]));
    }
    const std::optional<ValueId> place = place_of(id);
    if (place) {
      is_wide = store(*place, is_wide || instruction.op == Op::AtomicAdd);
    }
    if (is_integer_value(instruction.type)) {
      const bool is_index = instruction.type.dtype == index_type;
      const Interval interval =
          place ? all_values(is_wide ? i64 : i32) : exact_interval(known, id, is_wide);
      known.define(id, interval);
      is_wide = is_wide || (is_index && (!fits(interval) || oversteps(known, instruction)));
    }
    is_wide_[index_of(id)] = is_wide;
    if (instruction.op == Op::Bounded) {
      // Where it fails, the kernel has faulted, and the view's offset is not used.
      known.assume_inside(instruction.operands[1], instruction.operands[2]);
    }
  }

  /// The place of indices that the instruction declares, reads or writes.
  std::optional<ValueId> place_of(ValueId id) {
    const Instruction& instruction = function_[id];
    const Op op = instruction.op;
    std::optional<ValueId> place;
    if (is_place(op)) {
      place = id;
    } else if (op == Op::Get || op == Op::Set || op == Op::Remote || is_access(op)) {
      place = declaration_of(function_, instruction.operands[0]);
    } else if (op == Op::Yield) {
      place = guard_of_[index_of(id)];
    }
    if (op == Op::Guard) {
      guard_of_[index_of(instruction.blocks[0].back())] = id;
    }
    return place && function_[*place].type.dtype == index_type ? place : std::nullopt;
  }

  /// Gives whether the place is wide.
  bool store(ValueId place, bool is_wide) {
    if ((is_wide || widens_all_places_) && !is_wide_[index_of(place)]) {
      is_wide_[index_of(place)] = true;
      has_changed_ = true;
    }
    return is_wide_[index_of(place)];
  }

  /// Whether a loop's last step may take its counter past 32 bits.
  static bool oversteps(const KnownRanges& known, const Instruction& loop) {
    return loop.op == Op::For && !counter_interval(known[loop.operands[0]], known[loop.operands[1]],
                                                   known[loop.operands[2]], all_values(i32));
  }

  Interval exact_interval(const KnownRanges& known, ValueId id, bool has_wide_operand) {
    const Instruction& instruction = function_[id];
    const Op op = instruction.op;
    if (instruction.type.dtype != index_type) {
      return interval_of(function_, instruction, known.intervals(), instruction.type.dtype);
    }
    offsets_[index_of(id)] = offset_of(known, instruction);
    if (offsets_[index_of(id)]) {
      return within_span;
    }
    if (op == Op::Bounded) { // One that fails gives the lowest value of its width.
      return {all_values(has_wide_operand ? i64 : i32).lowest,
              known[instruction.operands[0]].highest};
    }
    if (is_shuffle(op)) { // The whole plane comes here, so the conditions hold in every unit.
      return known[instruction.operands[0]];
    }
    const Interval interval = interval_of(function_, instruction, known.intervals(), i64);
    const bool divides = op == Op::Divide || op == Op::Remainder || op == Op::FastDivide;
    return divides && !fits(interval) ? of_division(known, instruction) : interval;
  }

  /// No width gives a division by zero a result, so it need not be allowed for.
  static Interval of_division(const KnownRanges& known, const Instruction& division) {
    const Interval dividend = known[division.operands[0]];
    const Interval divisor = known[division.operands[1]];
    if (division.op == Op::Remainder && fits(divisor) && divisor.lowest >= 0) {
      return {dividend.lowest < 0 ? -divisor.highest : 0, divisor.highest};
    }
    if (division.op == Op::FastDivide || divisor.lowest >= 0) {
      return hull(dividend, {0, 0});
    }
    const Interval either_sign = hull(dividend, {-dividend.highest, -dividend.lowest});
    return either_sign.is_within(all_values(i64)) ? either_sign : all_values(i64);
  }

  [[nodiscard]] std::optional<Offset> offset_of(const KnownRanges& known,
                                                const Instruction& instruction) const {
    const llvm::ArrayRef<ValueId> operands = instruction.operands;
    if (instruction.op == Op::Multiply) {
      const std::optional<Offset> offset = term_of(known, operands[0], operands[1]);
      return offset ? offset : term_of(known, operands[1], operands[0]);
    }
    if (instruction.op != Op::Add) {
      return std::nullopt;
    }
    const std::optional<Offset>& left = offsets_[index_of(operands[0])];
    const std::optional<Offset>& right = offsets_[index_of(operands[1])];
    if (!left || !right || left->tensor != right->tensor || (left->axes & right->axes).any()) {
      return std::nullopt;
    }
    return Offset{left->tensor, left->axes | right->axes};
  }

  [[nodiscard]] std::optional<Offset> term_of(const KnownRanges& known, ValueId coordinate,
                                              ValueId factor) const {
    const Instruction& value = function_[factor];
    const bool counts_vectors = value.op == Op::Divide && known[value.operands[1]].lowest > 0;
    const Instruction& stride = counts_vectors ? function_[value.operands[0]] : value;
    if (stride.op != Op::Stride ||
        !known.is_inside(coordinate, {stride.operands[0], stride.attributes[0]})) {
      return std::nullopt;
    }
    return Offset{stride.operands[0], 1U << stride.attributes[0]};
  }

  const Function& function_;
  /// Whether each value needs 64 bits. This and the next two vectors are subscripted by `index_of`.
  std::vector<bool> is_wide_;
  /// For each `yield`, the guard that it ends.
  std::vector<std::optional<ValueId>> guard_of_;
  std::vector<std::optional<Offset>> offsets_;
  bool has_changed_ = true;
  bool widens_all_places_ = false;
};

} // namespace

TypedOperands typed_operands(const Instruction& instruction) {
  const Op op = instruction.op;
  const std::size_t count = instruction.operands.size();
  if (is_access(op)) {
    return {2, count};
  }
  if (op == Op::Set || op == Op::Guard) {
    return {1, count};
  }
  if (is_shuffle(op)) {
    return {0, 1};
  }
  const bool is_typed = (is_elementwise(op) && op != Op::Cast) || op == Op::Extract ||
                        op == Op::Join || op == Op::Var || op == Op::Bounded || op == Op::For ||
                        op == Op::Yield;
  return {0, is_typed ? count : 0};
}

std::vector<bool> find_wide_indices(const Function& function) {
  return WidthFinder(function).run();
}

} // namespace kiln::detail

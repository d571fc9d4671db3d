// Interval arithmetic for the operations that subscripts are made of.
#include "ir/src/passes/intervals.hpp"

#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

namespace kiln::detail {
namespace {

using Bound = Interval::Bound;

Interval all_values(StorageType dtype) {
  const Bound count = Bound{1} << (8 * info(dtype).bytes);
  const Bound lowest = info(dtype).has_sign ? -count / 2 : 0;
  return {lowest, lowest + count - 1};
}

/// For a function that is monotonic in each operand, and stays within a Bound.
template <class Combine> Interval corners(Interval a, Interval b, Combine combine) {
  const auto [lowest, highest] =
      std::minmax({combine(a.lowest, b.lowest), combine(a.lowest, b.highest),
                   combine(a.highest, b.lowest), combine(a.highest, b.highest)});
  return {lowest, highest};
}

std::optional<Interval> of_bits(Op op, Interval a, Interval b) {
  if (op == Op::And && (a.lowest >= 0 || b.lowest >= 0)) {
    return Interval{0, a.lowest < 0 || (b.lowest >= 0 && b.highest < a.highest) ? b.highest
                                                                                : a.highest};
  }
  if (a.lowest < 0 || b.lowest < 0) {
    return std::nullopt;
  }
  if (op == Op::Or || op == Op::Xor) {
    const auto digits = std::bit_width(static_cast<std::uint64_t>(a.highest | b.highest));
    return Interval{0, (Bound{1} << digits) - 1};
  }
  if (b.highest >= 63) {
    return std::nullopt;
  }
  return corners(a, b, [&](Bound x, Bound by) { return op == Op::ShiftLeft ? x << by : x >> by; });
}

std::optional<Interval> of_two(Op op, Interval a, Interval b) {
  switch (op) {
  case Op::Add: return corners(a, b, std::plus{});
  case Op::Subtract: return corners(a, b, std::minus{});
  case Op::Multiply: // The product of two u64 could pass a Bound.
    return a.is_within(all_values(i64)) && b.is_within(all_values(i64))
               ? std::optional(corners(a, b, std::multiplies{}))
               : std::nullopt;
  case Op::Divide:
    return b.lowest > 0 ? std::optional(corners(a, b, std::divides{})) : std::nullopt;
  case Op::Remainder:
    if (b.lowest <= 0) {
      return std::nullopt;
    }
    return Interval{std::clamp<Bound>(a.lowest, 1 - b.highest, 0),
                    std::clamp<Bound>(a.highest, 0, b.highest - 1)};
  case Op::Min: return corners(a, b, [](Bound x, Bound y) { return std::min(x, y); });
  case Op::Max: return corners(a, b, [](Bound x, Bound y) { return std::max(x, y); });
  case Op::And:
  case Op::Or:
  case Op::Xor:
  case Op::ShiftLeft:
  case Op::ShiftRight: return of_bits(op, a, b);
  default: return std::nullopt;
  }
}

/// A counter stays between its bounds if its last step cannot wrap round.
std::optional<Interval> of_counter(Interval start, Interval stop, Interval step, Interval all) {
  if (step.lowest > 0 && stop.highest - 1 + step.highest <= all.highest) {
    return Interval{start.lowest, std::max(start.lowest, stop.highest - 1)};
  }
  if (step.highest < 0 && stop.lowest + 1 + step.lowest >= all.lowest) {
    return Interval{std::min(start.highest, stop.lowest + 1), start.highest};
  }
  return std::nullopt;
}

std::optional<Interval> unless_it_wraps(const Function& function, const Instruction& instruction,
                                        std::span<const Interval> known, Interval all) {
  const auto operand = [&](std::size_t i) { return known[index_of(instruction.operands[i])]; };
  const Dim3 units = function.header.cube_dim;
  switch (instruction.op) {
  case Op::Constant: {
    const std::int64_t bits = instruction.attributes[0];
    const Bound value = all.lowest < 0 ? Bound{bits} : Bound{static_cast<std::uint64_t>(bits)};
    return Interval{value, value};
  }
  case Op::UnitPos:
    return Interval{
        0, std::array{units.x, units.y, units.z, units.count()}.at(instruction.attributes[0]) - 1};
  case Op::CubePos:
  case Op::CubeCount:
  case Op::AbsolutePos:
  case Op::Len:
  case Op::BufferLen:
  case Op::Shape:
    return Interval{0, function.header.index_dtype == i32 ? max_32_bit_index : all.highest};
  case Op::Cast:
    return kind_of(function[instruction.operands[0]].type.dtype) == Kind::Int
               ? std::optional(operand(0))
               : std::nullopt;
  case Op::Splat:
  case Op::Extract: return operand(0);
  case Op::Bounded: // One that fails its check gives the lowest index.
    return is_checked(instruction) ? Interval{all.lowest, operand(0).highest} : operand(0);
  case Op::Select:
    return Interval{std::min(operand(1).lowest, operand(2).lowest),
                    std::max(operand(1).highest, operand(2).highest)};
  case Op::For: return of_counter(operand(0), operand(1), operand(2), all);
  default:
    return is_elementwise(instruction.op) && instruction.operands.size() == 2
               ? of_two(instruction.op, operand(0), operand(1))
               : std::nullopt;
  }
}

} // namespace

Interval interval_of(const Function& function, const Instruction& instruction,
                     std::span<const Interval> known) {
  const Interval all = all_values(function.lowered(instruction.type.dtype));
  const std::optional<Interval> exact = unless_it_wraps(function, instruction, known, all);
  return exact && exact->is_within(all) ? *exact : all;
}

} // namespace kiln::detail

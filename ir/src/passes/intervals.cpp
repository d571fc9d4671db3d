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
  if (op != Op::ShiftLeft && op != Op::ShiftRight) {
    const Interval both = hull(a, b);
    const auto widest = static_cast<std::uint64_t>(std::max(both.highest, -1 - both.lowest));
    const Bound beyond = Bound{1} << std::bit_width(widest);
    return Interval{both.lowest < 0 ? -beyond : 0, beyond - 1};
  }
  if (b.is_within({0, 62})) {
    return corners(a, b,
                   [&](Bound x, Bound by) { return op == Op::ShiftLeft ? x << by : x >> by; });
  }
  return op == Op::ShiftRight ? std::optional(hull(a, {a.lowest < 0 ? -1 : 0, 0})) : std::nullopt;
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

/// What a launch with 32-bit indices promises of a position, a fact or an index argument.
Interval of_launch_value(const FunctionHeader& header, const Instruction& instruction) {
  const Op op = instruction.op;
  const bool is_32_bit = header.index_dtype == i32;
  Bound most = is_32_bit ? Bound{max_32_bit_index} : all_values(i64).highest;
  if (op == Op::CubePos || op == Op::CubeCount) {
    const Dim3 cubes = header.target.max_cubes;
    const std::array<Bound, 4> limits{cubes.x, cubes.y, cubes.z, most};
    most = std::min(most / header.cube_dim.count(), limits.at(instruction.attributes[0]));
  }
  switch (op) {
  case Op::CubePos:
  case Op::AbsolutePos: return {0, most - 1};
  case Op::CubeCount: return {1, most};
  case Op::Parameter:
  case Op::BufferStart:
  case Op::Stride: return is_32_bit ? Interval{-most, most} : all_values(i64);
  default: return {0, most};
  }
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
  case Op::Parameter:
    return instruction.type.dtype == index_type ? of_launch_value(function.header, instruction)
                                                : all;
  case Op::CubePos:
  case Op::CubeCount:
  case Op::AbsolutePos:
  case Op::Len:
  case Op::BufferStart:
  case Op::BufferLen:
  case Op::Shape:
  case Op::Stride: return of_launch_value(function.header, instruction);
  case Op::Negate: return Interval{-operand(0).highest, -operand(0).lowest};
  case Op::Not: return Interval{-1 - operand(0).highest, -1 - operand(0).lowest};
  case Op::Abs: return Interval{0, std::max(operand(0).highest, -operand(0).lowest)};
  case Op::Join: {
    Interval parts = operand(0);
    for (const ValueId part : instruction.operands) {
      parts = hull(parts, known[index_of(part)]);
    }
    return parts;
  }
  case Op::Cast:
    switch (kind_of(function[instruction.operands[0]].type.dtype)) {
    case Kind::Bool: return Interval{0, 1};
    case Kind::Int: return operand(0);
    default: return std::nullopt;
    }
  case Op::Splat:
  case Op::Extract: return operand(0);
  case Op::Bounded: // One that fails its check gives the lowest index.
    return is_checked(instruction) ? Interval{all.lowest, operand(0).highest} : operand(0);
  case Op::Select: return hull(operand(1), operand(2));
  case Op::For: return counter_interval(operand(0), operand(1), operand(2), all);
  default:
    return is_elementwise(instruction.op) && instruction.operands.size() == 2
               ? of_two(instruction.op, operand(0), operand(1))
               : std::nullopt;
  }
}

} // namespace

Interval all_values(StorageType dtype) {
  const Bound count = Bound{1} << (8 * info(dtype).bytes);
  const Bound lowest = info(dtype).has_sign ? -count / 2 : 0;
  return {lowest, lowest + count - 1};
}

Interval hull(Interval a, Interval b) {
  return {std::min(a.lowest, b.lowest), std::max(a.highest, b.highest)};
}

std::optional<Interval> counter_interval(Interval start, Interval stop, Interval step,
                                         Interval all) {
  Interval seen = start;
  if (step.highest > 0) {
    seen.highest = std::max(step.lowest > 0 ? start.lowest : start.highest, stop.highest - 1);
  }
  if (step.lowest < 0) {
    seen.lowest = std::min(step.highest < 0 ? start.highest : start.lowest, stop.lowest + 1);
  }
  const Interval next{seen.lowest + std::min<Bound>(step.lowest, 0),
                      seen.highest + std::max<Bound>(step.highest, 0)};
  return next.is_within(all) ? std::optional(seen) : std::nullopt;
}

Interval interval_of(const Function& function, const Instruction& instruction,
                     std::span<const Interval> known, StorageType dtype) {
  const Interval all = all_values(dtype);
  const std::optional<Interval> exact = unless_it_wraps(function, instruction, known, all);
  return exact && exact->is_within(all) ? *exact : all;
}

std::vector<Interval> intervals_of(const Function& function) {
  std::vector<Interval> known(function.instructions.size());
  walk(function, function.body, [&](ValueId id) {
    if (const Type type = function.lowered(function[id].type); is_integer_value(type)) {
      known[index_of(id)] = interval_of(function, function[id], known, type.dtype);
    }
  });
  return known;
}

} // namespace kiln::detail

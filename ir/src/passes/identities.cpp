// A table of the constants that leave a value as it is, or decide the result alone.
#include "ir/src/passes/identities.hpp"

#include "ir/src/types/dtype_table.hpp"

#include <array>
#include <span>

namespace kiln::detail {
namespace {

enum class Side : std::uint8_t { Right, Either };
enum class Gives : std::uint8_t { Other, Constant };

struct Identity {
  Op op;
  Kind kind;
  Side side;
  double constant;
  Gives gives = Gives::Other;
};

// clang-format off
constexpr auto identities = std::to_array<Identity>({
  {Op::Add,              Kind::Int,   Side::Either, 0},
  {Op::Subtract,         Kind::Int,   Side::Right,  0},
  {Op::Multiply,         Kind::Int,   Side::Either, 1},
  {Op::Multiply,         Kind::Int,   Side::Either, 0, Gives::Constant},
  {Op::Divide,           Kind::Int,   Side::Right,  1},
  {Op::WrappingAdd,      Kind::Int,   Side::Either, 0},
  {Op::WrappingSubtract, Kind::Int,   Side::Right,  0},
  {Op::WrappingMultiply, Kind::Int,   Side::Either, 1},
  {Op::And,              Kind::Int,   Side::Either, 0, Gives::Constant},
  {Op::Or,               Kind::Int,   Side::Either, 0},
  {Op::Xor,              Kind::Int,   Side::Either, 0},
  {Op::ShiftLeft,        Kind::Int,   Side::Right,  0},
  {Op::ShiftRight,       Kind::Int,   Side::Right,  0},
  {Op::And,              Kind::Bool,  Side::Either, 1},
  {Op::And,              Kind::Bool,  Side::Either, 0, Gives::Constant},
  {Op::Or,               Kind::Bool,  Side::Either, 0},
  {Op::Or,               Kind::Bool,  Side::Either, 1, Gives::Constant},
  {Op::Add,              Kind::Float, Side::Either, -0.0}, // -0 + 0 is 0.
  {Op::Subtract,         Kind::Float, Side::Right,  0},
  {Op::Multiply,         Kind::Float, Side::Either, 1},
  {Op::Divide,           Kind::Float, Side::Right,  1},
});
// clang-format on

/// The constant that is in every lane of a value, or null.
const Instruction* uniform_constant(const Function& function, ValueId id) {
  const Instruction& value = function[id];
  const Instruction& lane = value.op == Op::Splat ? function[value.operands[0]] : value;
  return lane.op == Op::Constant ? &lane : nullptr;
}

/// A launch lets an axis have any stride only if the kernel reads it. So a stride, in vectors or
/// in another dtype too, stays even where its coordinate is 0.
bool is_stride(const Function& function, ValueId id) {
  const auto converts = [](Op op) {
    return op == Op::Divide || op == Op::ShiftRight || op == Op::Cast;
  };
  constexpr int most_conversions = 3;
  for (int step = 0; step < most_conversions && converts(function[id].op); ++step) {
    id = function[id].operands[0];
  }
  return function[id].op == Op::Stride;
}

std::optional<ValueId> by_table(const Function& function, const Instruction& instruction) {
  const StorageType dtype = instruction.type.dtype;
  // Arithmetic on fp8 saturates, so even times 1 changes an infinity.
  if (instruction.operands.size() != 2 || is_fp8(dtype)) {
    return std::nullopt;
  }
  for (const std::size_t position : {1, 0}) {
    const Instruction* constant = uniform_constant(function, instruction.operands[position]);
    for (const Identity& row : constant == nullptr ? std::span<const Identity>() : identities) {
      if (row.op == instruction.op && row.kind == kind_of(dtype) &&
          (position == 1 || row.side == Side::Either) &&
          (row.gives == Gives::Other || !is_stride(function, instruction.operands[1 - position])) &&
          Scalar(row.constant).cast(dtype).bits() == constant_value(*constant).bits()) {
        return instruction.operands[row.gives == Gives::Constant ? position : 1 - position];
      }
    }
  }
  return std::nullopt;
}

/// The part of a splat or a join that holds a lane.
std::optional<ValueId> part_with_lane(const Function& function, const Instruction& vector,
                                      std::int64_t lane) {
  if (vector.op == Op::Splat) {
    return vector.operands[0];
  }
  if (vector.op != Op::Join) {
    return std::nullopt;
  }
  for (const ValueId part : vector.operands) {
    lane -= function[part].type.lanes;
    if (lane < 0) {
      return part;
    }
  }
  return std::nullopt;
}

/// A value that is equivalent if it has the same type.
std::optional<ValueId> candidate(const Function& function, const Instruction& instruction) {
  const llvm::ArrayRef<ValueId> operands = instruction.operands;
  switch (instruction.op) {
  case Op::Cast:
  case Op::Reinterpret:
  case Op::Splat:
  case Op::Join: return operands[0];
  case Op::Extract:
    return part_with_lane(function, function[operands[0]], instruction.attributes[0])
        .value_or(operands[0]);
  case Op::Not:
    return function[operands[0]].op == Op::Not ? std::optional(function[operands[0]].operands[0])
                                               : std::nullopt;
  case Op::Select:
    if (const Instruction* condition = uniform_constant(function, operands[0])) {
      return operands[condition->attributes[0] != 0 ? 1 : 2];
    }
    return operands[1] == operands[2] ? std::optional(operands[1]) : std::nullopt;
  default: return by_table(function, instruction);
  }
}

} // namespace

std::optional<ValueId> equivalent(const Function& function, const Instruction& instruction) {
  const std::optional<ValueId> value = candidate(function, instruction);
  return value && function[*value].type == instruction.type ? value : std::nullopt;
}

} // namespace kiln::detail

// Instructions that only compute: constants, positions, and operations on lanes.
#include "codegen/src/llvm/bf16_instructions.hpp"
#include "codegen/src/llvm/entry_point.hpp"
#include "codegen/src/llvm/statements.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

namespace kiln::detail::native {
namespace {

using llvm::Value;

/// The coordinate along `axis` of a position among `extents`, x fastest.
Value* coordinate_of(Builder& b, Value* position, Values extents, std::size_t axis) {
  for (std::size_t earlier = 0; earlier < axis; ++earlier) {
    position = b.CreateUDiv(position, extents[earlier]);
  }
  return axis == 2 ? position : b.CreateURem(position, extents[axis]);
}

Value* unit_position(Lowering& out, ValueId id, Axis axis) {
  Value* first = first_unit(out, out.unit_type(out.type_of(id)));
  Value* position = out.spread(id).is_varying() ? out.ramp(first, 1) : first;
  const Dim3 units = out.function.header.cube_dim;
  if (axis == Axis::All || (axis == Axis::X && units.x == units.count())) {
    return position;
  }
  return coordinate_of(out.b, position,
                       {integer_like(position, units.x), integer_like(position, units.y)},
                       static_cast<std::size_t>(axis));
}

Value* cube_position(Lowering& out, Op op, Axis axis) {
  Builder& b = out.b;
  std::array<Value*, 3> counts{};
  for (std::size_t i = 0; i < counts.size(); ++i) {
    counts[i] =
        out.read_launch(b.getInt64Ty(), offsetof(LaunchBlock, cubes) + (i * sizeof(std::int64_t)));
  }
  const auto along = static_cast<std::size_t>(axis);
  if (op == Op::CubeCount) {
    return axis == Axis::All ? b.CreateMul(b.CreateMul(counts[0], counts[1]), counts[2])
                             : counts.at(along);
  }
  return axis == Axis::All ? out.cube : coordinate_of(b, out.cube, counts, along);
}

/// Without overflow, LLVM can step an address through a loop, and fold offsets into it. A ramp is
/// its first unit's value, which may overflow if that unit is not active.
void note_no_overflow(Lowering& out, ValueId id, Value* result) {
  const Op op = out.function[id].op;
  auto* instruction = llvm::dyn_cast<llvm::BinaryOperator>(result);
  const auto is_computed_by_a_unit = [&](ValueId value) {
    return out.spread(value).is_uniform() ||
           (out.spread(value).is_ramp() && out.mask == out.all_units());
  };
  if (instruction != nullptr && (op == Op::Add || op == Op::Subtract || op == Op::Multiply) &&
      is_signed_integer(out.type_of(id).dtype) && !out.must_wrap() && is_computed_by_a_unit(id) &&
      llvm::all_of(out.function[id].operands, is_computed_by_a_unit)) {
    instruction->setHasNoSignedWrap();
  }
}

/// Lane `lane` of a value, in the form of `user`'s result.
Value* lane_of(Lowering& out, ValueId user, ValueId id, int lane) {
  const int lanes = out.function[id].type.lanes;
  return out.pick(out.in_form_of(user, id, lanes),
                  out.spread(user).is_varying() ? out.gangs.size : 1,
                  [&](int unit) { return (unit * lanes) + lane; });
}

Value* joined(Lowering& out, ValueId id) {
  const int lanes = out.function[id].type.lanes;
  const int length = lanes * (out.spread(id).is_varying() ? out.gangs.size : 1);
  Value* result = llvm::PoisonValue::get(out.result_type(id));
  int first = 0;
  for (const ValueId part : out.function[id].operands) {
    const int own = out.function[part].type.lanes;
    const auto is_own = [&](int i) { return i % lanes >= first && i % lanes < first + own; };
    Value* placed = out.pick(out.in_form_of(id, part, own), length, [&](int i) {
      return is_own(i) ? (i / lanes * own) + (i % lanes) - first : llvm::PoisonMaskElem;
    });
    llvm::SmallVector<int, 64> sources;
    for (int i = 0; i < length; ++i) {
      sources.push_back(is_own(i) ? length + i : i);
    }
    result = first == 0 ? placed : out.b.CreateShuffleVector(result, placed, sources);
    first += own;
  }
  return result;
}

Value* dot_product(Lowering& out, ValueId id) {
  const llvm::ArrayRef<ValueId> operands = out.function[id].operands;
  const Type factors = out.type_of(operands[0]);
  const StorageType dtype = out.type_of(id).dtype;
  Value* total = out.in_form_of(id, operands[2], 1);
  for (int lane = 0; lane < factors.lanes; ++lane) {
    Value* x = convert(out.b, lane_of(out, id, operands[0], lane), factors.dtype, dtype);
    Value* y = convert(out.b, lane_of(out, id, operands[1], lane), factors.dtype, dtype);
    total = kind_of(dtype) == Kind::Float ? compute_floats(out.b, Op::Fma, dtype, {x, y, total})
                                          : out.b.CreateAdd(total, out.b.CreateMul(x, y));
  }
  return total;
}

} // namespace

void lower_constant(Lowering& out, ValueId id) {
  llvm::Type* type = out.unit_type(out.type_of(id));
  Value* bits = out.b.getIntN(type->getScalarSizeInBits(), out.function[id].attributes[0]);
  out.define(id, out.b.CreateBitCast(bits, type));
}

void lower_position(Lowering& out, ValueId id) {
  const Op op = out.function[id].op;
  const auto axis = static_cast<Axis>(out.function[id].attributes[0]);
  if (op == Op::UnitPos) {
    return out.define(id, unit_position(out, id, axis));
  }
  Value* cube = out.b.CreateTrunc(cube_position(out, op, axis), out.unit_type(out.type_of(id)));
  if (op != Op::AbsolutePos) {
    return out.define(id, cube);
  }
  const Dim3 units = out.function.header.cube_dim;
  const std::array extents{units.x, units.y, units.z, units.count()};
  Value* origin =
      out.b.CreateMul(cube, integer_like(cube, extents.at(static_cast<std::size_t>(axis))));
  Value* unit = unit_position(out, id, axis);
  out.define(id, out.b.CreateAdd(out.spread(id).is_varying() ? out.ramp(origin, 0) : origin, unit));
}

void lower_elementwise(Lowering& out, ValueId id) {
  const Instruction& instruction = out.function[id];
  // A ramp is computed as its first unit's value, and so is a uniform result of ramps.
  llvm::SmallVector<Value*, 3> operands;
  for (const ValueId operand : instruction.operands) {
    operands.push_back(out.in_form_of(id, operand, instruction.type.lanes));
  }
  const StorageType dtype = out.type_of(instruction.operands[0]).dtype;
  if (instruction.op == Op::Splat) {
    return out.define(id, operands[0]);
  }
  if (instruction.op == Op::Cast) {
    const StorageType to = out.type_of(id).dtype;
    Value* quick =
        dtype == f32 && to == bf16 ? narrow_by_bf16_instruction(out, operands[0]) : nullptr;
    return out.define(id, quick != nullptr ? quick : convert(out.b, operands[0], dtype, to));
  }
  Value* result = compute(out.b, instruction.op, dtype, operands);
  note_no_overflow(out, id, result);
  out.define(id, result);
}

void lower_across_lanes(Lowering& out, ValueId id) {
  const Instruction& instruction = out.function[id];
  const ValueId first = instruction.operands[0];
  switch (instruction.op) {
  case Op::Reinterpret:
    return out.define(id,
                      out.b.CreateBitCast(out.in_form_of(id, first, out.function[first].type.lanes),
                                          out.result_type(id)));
  case Op::Extract:
    return out.define(id, lane_of(out, id, first, static_cast<int>(instruction.attributes[0])));
  case Op::Join: return out.define(id, joined(out, id));
  case Op::Dot: {
    Value* quick = dot_by_bf16_instruction(out, id);
    return out.define(id, quick != nullptr ? quick : dot_product(out, id));
  }
  default: unhandled(instruction.op);
  }
}

} // namespace kiln::detail::native

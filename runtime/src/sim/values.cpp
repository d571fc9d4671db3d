// Arguments, positions, shuffles and arithmetic.
#include "runtime/src/sim/values.hpp"

#include "ir/src/ops/evaluate.hpp"

namespace kiln::detail::sim {
namespace {

/// The coordinate of the `number`th point of a box, with x fastest.
std::int64_t coordinate(std::int64_t number, Dim3 box, Axis axis) {
  switch (axis) {
  case Axis::X: return number % box.x;
  case Axis::Y: return number / box.x % box.y;
  case Axis::Z: return number / (box.x * box.y);
  default: return number;
  }
}

std::int64_t extent(Dim3 box, Axis axis) {
  return std::array{box.x, box.y, box.z, box.count()}.at(static_cast<std::size_t>(axis));
}

void read_position(Registers& registers, ValueId id) {
  const Instruction& instruction = registers.function()[id];
  const auto axis = static_cast<Axis>(instruction.attributes[0]);
  const Dim3 cubes = registers.cube().run.cubes;
  const Dim3 units = registers.function().header.cube_dim;
  const std::int64_t cube = coordinate(registers.cube().number, cubes, axis);
  Row& result = registers.row(id);
  if (instruction.op == Op::CubePos || instruction.op == Op::CubeCount) {
    return result.fill(
        static_cast<std::uint64_t>(instruction.op == Op::CubePos ? cube : extent(cubes, axis)));
  }
  const std::int64_t base = instruction.op == Op::AbsolutePos ? cube * extent(units, axis) : 0;
  for (int unit = 0; unit < plane_size; ++unit) {
    result[static_cast<std::size_t>(unit)] =
        static_cast<std::uint64_t>(base + coordinate(registers.first_unit() + unit, units, axis));
  }
}

void read_argument(Registers& registers, ValueId id) {
  if (registers.type_of(id).space == Space::Value) {
    const Signature& signature = registers.cube().code.signature;
    const ScalarSlot& slot = signature.scalars[signature.position[index_of(id)]];
    registers.row(id).fill(
        Scalar::read(&registers.cube().run.scalars[slot.offset], slot.dtype).bits());
  }
}

std::size_t shuffle_source(Op op, std::size_t unit, std::size_t by) {
  switch (op) {
  case Op::ShuffleXor: return unit ^ by;
  case Op::ShuffleUp: return unit - by;
  case Op::ShuffleDown: return unit + by;
  default: return by;
  }
}

void shuffle(Registers& registers, ValueId id) {
  const Instruction& instruction = registers.function()[id];
  const auto size = static_cast<std::size_t>(std::popcount(registers.all_units()));
  const Row& amounts = registers.row(instruction.operands[1]);
  for (int lane = 0; lane < instruction.type.lanes; ++lane) {
    const Row& values = registers.row(instruction.operands[0], lane);
    Row& result = registers.row(id, lane);
    for (std::size_t unit = 0; unit < size; ++unit) {
      const std::size_t source = shuffle_source(instruction.op, unit, amounts[unit] % plane_size);
      result[unit] = values[source < size ? source : unit];
    }
  }
}

void compute_elementwise(Registers& registers, ValueId id) {
  const Instruction& instruction = registers.function()[id];
  const std::vector<ValueId>& operands = instruction.operands;
  const StorageType from = registers.type_of(operands.front()).dtype;
  const Type to = registers.type_of(id);
  for (int lane = 0; lane < to.lanes; ++lane) {
    const auto operand = [&](std::size_t position) {
      return registers.row(operands[std::min(position, operands.size() - 1)], lane).data();
    };
    evaluate(instruction.op, from, to.dtype,
             {.result = registers.row(id, lane), .operands = {operand(0), operand(1), operand(2)}});
  }
}

} // namespace

void compute(Registers& registers, ValueId id) {
  const Instruction& instruction = registers.function()[id];
  switch (instruction.op) {
  case Op::Parameter:
  case Op::Len:
  case Op::BufferLen:
  case Op::Shape:
  case Op::Stride: return read_argument(registers, id);
  case Op::Constant: return registers.row(id).fill(constant_value(instruction).bits());
  case Op::UnitPos:
  case Op::CubePos:
  case Op::CubeCount:
  case Op::AbsolutePos: return read_position(registers, id);
  case Op::Var:
  case Op::Get: return registers.copy(id, instruction.operands[0], ~Mask{0});
  case Op::Extract:
    registers.row(id) =
        registers.row(instruction.operands[0], static_cast<int>(instruction.attributes[0]));
    return;
  case Op::Shuffle:
  case Op::ShuffleXor:
  case Op::ShuffleUp:
  case Op::ShuffleDown: return shuffle(registers, id);
  default: return compute_elementwise(registers, id);
  }
}

} // namespace kiln::detail::sim

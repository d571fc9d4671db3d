// Arguments, positions, shuffles and votes.
#include "runtime/src/backends/sim/values.hpp"

#include "ir/src/ops/op_table.hpp"
#include "runtime/src/backends/sim/arithmetic.hpp"
#include "runtime/src/backends/sim/debugging.hpp"

namespace kiln::detail::sim {
namespace {

void broadcast(Registers& registers, ValueId id, Mask active, std::uint64_t bits) {
  registers.write(id, 0, active, [&](Row& result) { result.fill(bits); });
}

std::int64_t extent(Dim3 box, Axis axis) {
  return std::array{box.x, box.y, box.z, box.count()}.at(static_cast<std::size_t>(axis));
}

void read_position(Registers& registers, ValueId id, Mask active) {
  const Instruction& instruction = registers.function()[id];
  const auto axis = static_cast<Axis>(instruction.attributes[0]);
  const Dim3 cubes = registers.grid().run.cubes;
  const Dim3 units = registers.function().header.cube_dim;
  const std::int64_t cube = coordinate(registers.cube().position, cubes, axis);
  if (instruction.op == Op::CubePos || instruction.op == Op::CubeCount) {
    return broadcast(registers, id, active,
                     instruction.op == Op::CubePos ? cube : extent(cubes, axis));
  }
  const std::int64_t base = instruction.op == Op::AbsolutePos ? cube * extent(units, axis) : 0;
  const Axis within = extent(units, axis) == units.count() ? Axis::All : axis; // Saves dividing.
  registers.write(id, 0, active, [&](Row& result) {
    for (int unit = 0; unit < plane_size; ++unit) {
      result[unit] = base + coordinate(registers.first_unit() + unit, units, within);
    }
  });
}

void read_argument(Registers& registers, ValueId id, Mask active) {
  if (registers.type_of(id).space == Space::Value) {
    const Signature& signature = registers.code().signature;
    const ScalarSlot& slot = signature.scalars[signature.position[index_of(id)]];
    broadcast(registers, id, active,
              Scalar::read(&registers.grid().run.scalars[slot.offset], slot.dtype).bits());
  }
}

std::size_t shuffle_source(Op op, std::size_t unit, std::size_t by) {
  switch (op) {
  case Op::ShuffleXor: return unit ^ by;
  case Op::ShuffleUp: return unit - by;
  case Op::ShuffleDown: return unit + by;
  case Op::Shuffle: return by;
  default: unhandled(op);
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

} // namespace

void compute(Registers& registers, ValueId id, Mask active) {
  const Instruction& instruction = registers.function()[id];
  if (is_elementwise(instruction.op)) {
    return compute_elementwise(registers, id, active);
  }
  if (is_tensor_fact(instruction.op)) {
    return read_argument(registers, id, active);
  }
  switch (instruction.op) {
  case Op::Constant: return broadcast(registers, id, active, constant_value(instruction).bits());
  case Op::UnitPos:
  case Op::CubePos:
  case Op::CubeCount:
  case Op::AbsolutePos: return read_position(registers, id, active);
  case Op::Reinterpret:
  case Op::Extract:
  case Op::Join:
  case Op::Dot: return compute_across_lanes(registers, id, active);
  case Op::Bounded: return run_bounded(registers, id, active);
  case Op::Assert: return run_assert(registers, id, active);
  case Op::Print: return run_print(registers, id, active);
  case Op::Parameter: return read_argument(registers, id, active);
  default: unhandled(instruction.op);
  }
}

void exchange(Registers& registers, ValueId id) {
  const Instruction& instruction = registers.function()[id];
  switch (instruction.op) {
  case Op::Ballot:
    return registers.row(id).fill(registers.where(instruction.operands[0], registers.all_units()));
  case Op::Elect: registers.row(id) = {1}; return;
  default: return shuffle(registers, id);
  }
}

} // namespace kiln::detail::sim

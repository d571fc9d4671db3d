// Every access finds its addresses first, so one that faults has changed nothing.
#include "runtime/src/sim/memory.hpp"

#include "ir/src/ops/evaluate.hpp"
#include "ir/src/text/quote.hpp"

#include <fmt/core.h>

#include <cstring>

namespace kiln::detail::sim {
namespace {

using Addresses = std::array<std::byte*, plane_size>;

Array array_of(const Registers& registers, ValueId id) {
  CubeContext& cube = registers.cube();
  const std::size_t position = cube.code.signature.position[index_of(id)];
  const Instruction& declaration = registers.function()[id];
  if (declaration.op == Op::Parameter) {
    return cube.run.tensors[position];
  }
  return {.data = &cube.shared[position], .begin = 0, .end = declaration.attributes[0]};
}

std::string name_array(const Registers& registers, ValueId id) {
  const Instruction& declaration = registers.function()[id];
  const std::string type = to_string(declaration.type);
  if (!declaration.name.empty()) {
    return fmt::format("{} {}", type, quote(declaration.name));
  }
  return declaration.op == Op::Parameter
             ? fmt::format("{} parameter {}", type, index_of(id))
             : fmt::format("the {} of {}", type, to_string(declaration.location));
}

Addresses locate(Registers& registers, ValueId id, Mask active) {
  const Instruction& instruction = registers.function()[id];
  const ValueId subscript = instruction.operands[1];
  const Array array = array_of(registers, instruction.operands[0]);
  const Type element = registers.type_of(instruction.operands[0]);
  const std::int64_t vector_bytes = std::int64_t{info(element.dtype).bytes} * element.lanes;
  const StorageType index_dtype = registers.type_of(subscript).dtype;
  const std::int64_t least = info(index_dtype).has_sign ? array.begin : 0;
  const Row& indices = registers.row(subscript);

  Addresses addresses{};
  for_each_unit(active, [&](std::size_t unit) {
    const auto index = static_cast<std::int64_t>(indices[unit]);
    if (index < least || index >= array.end) {
      registers.fault(
          id, unit,
          fmt::format("{} out of bounds: index {} of {} is not in [{}, {})",
                      instruction.op == Op::Load || instruction.op == Op::AtomicLoad ? "reads"
                                                                                     : "writes",
                      to_string(Scalar::from_bits(indices[unit], index_dtype)),
                      name_array(registers, instruction.operands[0]), array.begin, array.end));
    }
    addresses[unit] = array.data + (index * vector_bytes);
  });
  return addresses;
}

std::uint64_t read(const std::byte* address, const DTypeInfo& dtype) {
  std::uint64_t bits = 0;
  if (dtype.bytes == 4) { // A copy of known size is one instruction.
    std::memcpy(&bits, address, 4);
  } else {
    std::memcpy(&bits, address, static_cast<std::size_t>(dtype.bytes));
  }
  return extend(bits, dtype);
}

void write(std::byte* address, std::uint64_t bits, const DTypeInfo& dtype) {
  std::memcpy(address, &bits, static_cast<std::size_t>(dtype.bytes));
}

/// What an atomic leaves in memory. `first` and `last` are its operands after the index.
std::uint64_t updated(Op op, StorageType dtype, std::uint64_t old, std::uint64_t first,
                      std::uint64_t last) {
  const auto combine = [&](Op arithmetic) {
    std::uint64_t result = 0;
    evaluate(arithmetic, dtype, dtype, {.result = {&result, 1}, .operands = {&old, &last, &last}});
    return result;
  };
  switch (op) {
  case Op::AtomicLoad: return old;
  case Op::AtomicAdd: return combine(Op::Add);
  case Op::AtomicMin: return combine(Op::Min);
  case Op::AtomicMax: return combine(Op::Max);
  case Op::AtomicCompareExchange: return old == first ? last : old;
  default: return last;
  }
}

} // namespace

void load(Registers& registers, ValueId id, Mask active) {
  const Addresses addresses = locate(registers, id, active);
  const Type type = registers.type_of(id);
  const DTypeInfo& dtype = info(type.dtype);
  for (int lane = 0; lane < type.lanes; ++lane) {
    Row& result = registers.row(id, lane);
    const int offset = lane * dtype.bytes;
    for_each_unit(active,
                  [&](std::size_t unit) { result[unit] = read(addresses[unit] + offset, dtype); });
  }
}

void store(Registers& registers, ValueId id, Mask active) {
  const Addresses addresses = locate(registers, id, active);
  const ValueId value = registers.function()[id].operands[2];
  const Type type = registers.type_of(value);
  const DTypeInfo& dtype = info(type.dtype);
  for (int lane = 0; lane < type.lanes; ++lane) {
    const Row& values = registers.row(value, lane);
    const int offset = lane * dtype.bytes;
    for_each_unit(active,
                  [&](std::size_t unit) { write(addresses[unit] + offset, values[unit], dtype); });
  }
}

void atomic(Registers& registers, ValueId id, Mask active) {
  const Addresses addresses = locate(registers, id, active);
  const Instruction& instruction = registers.function()[id];
  const std::vector<ValueId>& operands = instruction.operands;
  const StorageType dtype = registers.type_of(operands[0]).dtype;
  const Row& first = registers.row(operands[std::min<std::size_t>(2, operands.size() - 1)]);
  const Row& last = registers.row(operands.back());
  for_each_unit(active, [&](std::size_t unit) {
    const std::uint64_t old = read(addresses[unit], info(dtype));
    write(addresses[unit], updated(instruction.op, dtype, old, first[unit], last[unit]),
          info(dtype));
    if (instruction.op != Op::AtomicStore) {
      registers.row(id)[unit] = old;
    }
  });
}

} // namespace kiln::detail::sim

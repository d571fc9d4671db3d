// Hands whole rows to `evaluate`, and moves bits between lanes.
#include "runtime/src/backends/sim/arithmetic.hpp"

#include "ir/src/ops/evaluate.hpp"
#include "ir/src/ops/op_table.hpp"

#include <fmt/core.h>

#include <cstring>

namespace kiln::detail::sim {
namespace {

/// The bits that the largest magnitude in a row of signed integers needs.
int magnitude_bits(const Row& row) {
  std::uint64_t all = 0;
  for (const std::uint64_t bits : row) {
    all |= bits ^ (0 - (bits >> 63));
  }
  return static_cast<int>(std::bit_width(all));
}

/// Most rows are far from overflowing, which is quicker to show for all their units at once.
bool is_surely_safe(Op op, StorageType dtype, const Row& left, const Row& right) {
  if (op == Op::Divide || op == Op::Remainder) {
    return false;
  }
  const int a = magnitude_bits(left);
  const int b = magnitude_bits(right);
  return (op == Op::Multiply ? a + b : std::max(a, b)) + 1 < 8 * info(dtype).bytes;
}

void check_arithmetic(Registers& registers, ValueId id, int lane, Mask active) {
  const Instruction& instruction = registers.function()[id];
  const StorageType dtype = registers.type_of(id).dtype;
  const Row& left = registers.row(instruction.operands.front(), lane);
  const Row& right = registers.row(instruction.operands.back(), lane);
  if (is_surely_safe(instruction.op, dtype, left, right)) {
    return;
  }
  for_each_unit(active, [&](std::size_t unit) {
    const ArithmeticFault fault = fault_of(instruction.op, dtype, left[unit], right[unit]);
    if (fault == ArithmeticFault::None) {
      return;
    }
    const auto text = [&](const Row& row) {
      return to_string(Scalar::from_bits(row[unit], dtype));
    };
    if (fault == ArithmeticFault::DivisionByZero) {
      registers.fault(id, unit,
                      fmt::format("divides {} by zero; test the divisor first", text(left)));
    }
    registers.fault(
        id, unit,
        fmt::format("overflows {} in {}({}{}); use a wider dtype, an unsigned one, or a wrapping "
                    "or saturating operation",
                    name_of(dtype), info(instruction.op).name, text(left),
                    instruction.operands.size() == 1 ? "" : ", " + text(right)));
  });
}

void reinterpret_lanes(Registers& registers, ValueId id, Mask active) {
  const ValueId source = registers.function()[id].operands[0];
  const Type from = registers.type_of(source);
  const Type to = registers.type_of(id);
  const auto from_bytes = static_cast<std::size_t>(info(from.dtype).bytes);
  const auto to_bytes = static_cast<std::size_t>(info(to.dtype).bytes);
  for_each_unit(active, [&](std::size_t unit) {
    // Each lane is copied as a whole word, whose excess the next one replaces or `extend` drops.
    std::array<std::byte, (max_lanes + 1) * sizeof(std::uint64_t)> bytes{};
    for (int lane = 0; lane < from.lanes; ++lane) {
      std::memcpy(&bytes[lane * from_bytes], &registers.row(source, lane)[unit],
                  sizeof(std::uint64_t));
    }
    for (int lane = 0; lane < to.lanes; ++lane) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, &bytes[lane * to_bytes], sizeof(bits));
      registers.row(id, lane)[unit] = extend(bits, info(to.dtype));
    }
  });
}

void compute_dot(Registers& registers, const Instruction& dot, Row& total) {
  const Type from = registers.type_of(dot.operands[0]);
  const StorageType to = dot.type.dtype;
  total = registers.row(dot.operands[2]);
  for (int lane = 0; lane < from.lanes; ++lane) {
    std::array<Row, 2> factors{};
    for (std::size_t i = 0; i < factors.size(); ++i) {
      const std::uint64_t* given = registers.row(dot.operands[i], lane).data();
      evaluate(Op::Cast, from.dtype, to, {.result = factors[i], .operands = {given, given, given}});
    }
    if (kind_of(to) == Kind::Float) {
      evaluate(Op::Fma, to, to,
               {.result = total, .operands = {factors[0].data(), factors[1].data(), total.data()}});
      continue;
    }
    for (std::size_t unit = 0; unit < plane_size; ++unit) {
      total[unit] = extend(total[unit] + (factors[0][unit] * factors[1][unit]), info(to));
    }
  }
}

} // namespace

void compute_elementwise(Registers& registers, ValueId id, Mask active) {
  const Instruction& instruction = registers.function()[id];
  const llvm::ArrayRef<ValueId> operands = instruction.operands;
  const StorageType from = registers.type_of(operands.front()).dtype;
  const Type to = registers.type_of(id);
  for (int lane = 0; lane < to.lanes; ++lane) {
    if (can_fault(instruction.op, from)) {
      check_arithmetic(registers, id, lane, active);
    }
    const auto operand = [&](std::size_t position) {
      return registers.row(operands[std::min(position, operands.size() - 1)], lane).data();
    };
    registers.write(id, lane, active, [&](Row& result) {
      evaluate(instruction.op, from, to.dtype,
               {.result = result, .operands = {operand(0), operand(1), operand(2)}});
    });
  }
}

void compute_across_lanes(Registers& registers, ValueId id, Mask active) {
  const Instruction& instruction = registers.function()[id];
  int next_lane = 0;
  const auto take_lane = [&](ValueId source, int lane) {
    registers.write(id, next_lane++, active,
                    [&](Row& result) { result = registers.row(source, lane); });
  };
  switch (instruction.op) {
  case Op::Reinterpret: return reinterpret_lanes(registers, id, active);
  case Op::Extract:
    return take_lane(instruction.operands[0], static_cast<int>(instruction.attributes[0]));
  case Op::Dot:
    return registers.write(id, 0, active,
                           [&](Row& result) { compute_dot(registers, instruction, result); });
  case Op::Join:
    for (const ValueId part : instruction.operands) {
      for (int lane = 0; lane < registers.type_of(part).lanes; ++lane) {
        take_lane(part, lane);
      }
    }
    return;
  default: unhandled(instruction.op);
  }
}

} // namespace kiln::detail::sim

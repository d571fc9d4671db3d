// Bounds of slices, assertions and printing.
#include "runtime/src/sim/debugging.hpp"

#include "ir/src/ops/print_format.hpp"
#include "ir/src/text/quote.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstdio>

namespace kiln::detail::sim {
namespace {

std::string format_lane(Scalar lane) {
  if (kind_of(lane.dtype()) != Kind::Float) {
    return to_string(lane);
  }
  const auto number = lane.as<double>();
  return std::isnan(number) ? "nan" : fmt::format("{:g}", number);
}

std::string format_value(Registers& registers, ValueId id, std::size_t unit) {
  const Type type = registers.type_of(id);
  std::string lanes;
  for (int lane = 0; lane < type.lanes; ++lane) {
    lanes += lane == 0 ? "" : ", ";
    lanes += format_lane(Scalar::from_bits(registers.row(id, lane)[unit], type.dtype));
  }
  return type.lanes == 1 ? lanes : fmt::format("[{}]", lanes);
}

} // namespace

void run_bounded(Registers& registers, ValueId id, Mask active) {
  const llvm::ArrayRef<ValueId> operands = registers.function()[id].operands;
  const Row& indices = registers.row(operands[1]);
  const Row& lengths = registers.row(operands[2]);
  for_each_unit(active, [&](std::size_t unit) {
    const auto index = static_cast<std::int64_t>(indices[unit]);
    const auto length = static_cast<std::int64_t>(lengths[unit]);
    if (index < 0 || index >= length) {
      registers.fault(
          id, unit,
          fmt::format("subscripts out of bounds: index {} is not in [0, {})", index, length));
    }
  });
  registers.copy(id, operands[0], active);
}

void run_assert(Registers& registers, ValueId id, Mask active) {
  const Instruction& assertion = registers.function()[id];
  for_each_unit(active & ~registers.where(assertion.operands[0], active), [&](std::size_t unit) {
    registers.fault(id, unit, "fails the assertion " + quote(assertion.name));
  });
}

void run_print(Registers& registers, ValueId id, Mask active) {
  const Instruction& instruction = registers.function()[id];
  const std::vector<std::string> texts = split_print_format(instruction);
  std::string lines;
  for_each_unit(active, [&](std::size_t unit) {
    for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
      lines += texts[i] + format_value(registers, instruction.operands[i], unit);
    }
    lines += texts.back() + '\n';
  });
  std::fputs(lines.c_str(), stdout);
  std::fflush(stdout);
}

} // namespace kiln::detail::sim

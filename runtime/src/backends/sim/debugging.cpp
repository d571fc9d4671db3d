// Bounds of slices, assertions and printing.
#include "runtime/src/backends/sim/debugging.hpp"

#include "runtime/src/device/printing.hpp"

#include <kiln/ir/quote.hpp>

#include <fmt/core.h>

namespace kiln::detail::sim {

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
  const Function& function = registers.function();
  std::string lines;
  for_each_unit(active, [&](std::size_t unit) {
    lines += printed_line(function, function[id], [&](ValueId operand, int lane) {
      return registers.row(operand, lane)[unit];
    });
  });
  write_printed(lines);
}

} // namespace kiln::detail::sim

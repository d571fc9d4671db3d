// A counter moves in the direction of its step, which each unit has for itself.
#include "runtime/src/backends/sim/counting.hpp"

#include <fmt/core.h>

namespace kiln::detail::sim {
namespace {

bool is_less(std::uint64_t left, std::uint64_t right, const DTypeInfo& dtype) {
  return dtype.has_sign ? static_cast<std::int64_t>(left) < static_cast<std::int64_t>(right)
                        : left < right;
}

/// Whether `from` comes before `to` for a counter with this step.
bool comes_before(std::uint64_t from, std::uint64_t to, std::uint64_t step,
                  const DTypeInfo& dtype) {
  return is_less(step, 0, dtype) ? is_less(to, from, dtype) : is_less(from, to, dtype);
}

} // namespace

Mask still_counting(Registers& registers, ValueId loop, Mask active) {
  const llvm::ArrayRef<ValueId> operands = registers.function()[loop].operands;
  const DTypeInfo dtype = info(registers.type_of(loop).dtype);
  const Row& counters = registers.row(loop);
  const Row& ends = registers.row(operands[1]);
  const Row& steps = registers.row(operands[2]);
  Mask counting = 0;
  for_each_unit(active, [&](std::size_t unit) {
    if (steps[unit] == 0 && counters[unit] != ends[unit]) {
      registers.fault(loop, unit, "loops with a step of 0, which never ends");
    }
    counting |= comes_before(counters[unit], ends[unit], steps[unit], dtype) ? Mask{1} << unit : 0;
  });
  return counting;
}

void advance_counter(Registers& registers, ValueId loop, Mask active) {
  const DTypeInfo dtype = info(registers.type_of(loop).dtype);
  Row& counters = registers.row(loop);
  const Row& steps = registers.row(registers.function()[loop].operands[2]);
  for_each_unit(active, [&](std::size_t unit) {
    const std::uint64_t next = extend(counters[unit] + steps[unit], dtype);
    if (!comes_before(counters[unit], next, steps[unit], dtype)) {
      registers.fault(
          loop, unit,
          fmt::format("steps its loop's counter past the range of {}; count in a wider dtype",
                      dtype.name));
    }
    counters[unit] = next;
  });
}

} // namespace kiln::detail::sim

// Compares what is known of a subscript with what is known of its limit.
#include "ir/src/passes/bounds_checks.hpp"

#include "ir/src/ops/op_table.hpp"

#include <array>
#include <optional>

namespace kiln::detail {
namespace {

/// A constant that is not negative.
std::optional<std::int64_t> natural(const Instruction& value) {
  return value.op == Op::Constant && value.attributes[0] >= 0 ? std::optional(value.attributes[0])
                                                              : std::nullopt;
}

/// Whether 0 <= index < length holds for every unit.
bool is_below(const Function& function, ValueId index, std::int64_t length) {
  const Instruction& value = function[index];
  if (value.op == Op::UnitPos) {
    const Dim3 units = function.header.cube_dim;
    return std::array{units.x, units.y, units.z, units.count()}.at(value.attributes[0]) <= length;
  }
  if (value.op == Op::For) {
    // With a longer step, the counter could wrap round.
    const std::optional<std::int64_t> stop = natural(function[value.operands[1]]);
    return natural(function[value.operands[0]]) && natural(function[value.operands[2]]) == 1 &&
           stop && *stop <= length;
  }
  const std::optional<std::int64_t> constant = natural(value);
  return constant && *constant < length;
}

bool is_plainly_inside(const Function& function, const Instruction& instruction) {
  const ValueId index = instruction.operands[1];
  if (instruction.op == Op::Bounded) {
    return is_below(function, index, natural(function[instruction.operands[2]]).value_or(0));
  }
  const Instruction& array = function[instruction.operands[0]];
  return (array.op == Op::Shared || array.op == Op::Local) &&
         is_below(function, index, array.attributes[0]);
}

} // namespace

void add_bounds_checks(Function& function) {
  if (!function.header.checked) {
    return;
  }
  walk(function, function.body, [&](ValueId id) {
    if (is_checkable(function[id].op) && !is_plainly_inside(function, function[id])) {
      function[id].attributes.back() = 1;
    }
  });
}

} // namespace kiln::detail

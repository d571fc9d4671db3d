// Type rules for the operations that change or cross lanes.
#include "ir/src/ops/type_rules.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <fmt/core.h>

namespace kiln::detail::rules {

Type splat(const Function& function, const Instruction& instruction) {
  const Type type = value_operand(function, instruction, 0);
  if (type.lanes != 1) {
    refuse(function, instruction, "it is a vector already");
  }
  return {.dtype = type.dtype, .lanes = instruction.type.lanes};
}

Type extract(const Function& function, const Instruction& instruction) {
  const Type type = value_operand(function, instruction, 0);
  const std::int64_t lane = instruction.attributes[0];
  if (lane < 0 || lane >= type.lanes) {
    refuse(function, instruction, fmt::format("it has no lane {}", lane));
  }
  return {.dtype = type.dtype};
}

Type same_bits(const Function& function, const Instruction& instruction) {
  const Type from = value_operand(function, instruction, 0);
  const StorageType to = instruction.type.dtype;
  for (const StorageType dtype : {from.dtype, to}) {
    if (dtype == boolean || dtype == index_type) {
      refuse(function, instruction, fmt::format("{} has no fixed bits; use cast", name_of(dtype)));
    }
  }
  const int bytes = info(from.dtype).bytes * from.lanes;
  if (bytes % info(to).bytes != 0) {
    refuse(function, instruction,
           fmt::format("its {} bytes make no whole number of {}", bytes, name_of(to)));
  }
  return {.dtype = to, .lanes = bytes / info(to).bytes};
}

Type join(const Function& function, const Instruction& instruction) {
  Type joined{.dtype = value_operand(function, instruction, 0).dtype, .lanes = 0};
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    const Type part = value_operand(function, instruction, i);
    if (part.dtype != joined.dtype) {
      refuse(function, instruction, "give the parts one dtype with cast");
    }
    joined.lanes += part.lanes;
  }
  return joined;
}

Type dot(const Function& function, const Instruction& instruction) {
  const Type factors = value_operand(function, instruction, 0);
  const Type total = value_operand(function, instruction, 2);
  if (value_operand(function, instruction, 1) != factors || factors.dtype == boolean) {
    refuse(function, instruction, "the two vectors must be numbers of one dtype and size");
  }
  if (total.lanes != 1 || kind_of(total.dtype) != kind_of(factors.dtype) ||
      total.dtype == index_type) {
    refuse(function, instruction,
           "floats add up in one float, and integers in one integer of fixed width");
  }
  return total;
}

} // namespace kiln::detail::rules

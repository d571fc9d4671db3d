// Type rules for branches and loops.
#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/ops/type_rules.hpp"

namespace kiln::detail::rules {
namespace {

constexpr Type one_bool{.dtype = StorageType::Bool};

/// More would only keep NVRTC busy.
constexpr int max_unroll = 1024;

} // namespace

Type statement(const Function& /*function*/, const Instruction& /*instruction*/) { return nothing; }

Type branch(const Function& function, const Instruction& instruction) {
  if (value_operand(function, instruction, 0) != one_bool) {
    refuse(function, instruction, "a condition is one bool; choose lane by lane with select");
  }
  return nothing;
}

Type counter(const Function& function, const Instruction& instruction) {
  require_integer(function, instruction, 0, "each bound");
  const Type type = value_operand(function, instruction, 0);
  if (value_operand(function, instruction, 1) != type ||
      value_operand(function, instruction, 2) != type) {
    refuse(function, instruction, "give the start, the end and the step one dtype with cast");
  }
  if (instruction.attributes[0] < 0 || instruction.attributes[0] > max_unroll) {
    refuse(function, instruction, fmt::format("an unroll factor is from 1 to {}", max_unroll));
  }
  return type;
}

Type guard(const Function& function, const Instruction& instruction) {
  branch(function, instruction);
  return value_operand(function, instruction, 1);
}

void check_yield(const Instruction& owner, Type given) {
  const Type wanted = owner.op == Op::While ? one_bool : owner.type;
  if (given != wanted) {
    fail(ErrorKind::InvalidKernel, owner.location, "this {} needs {} from its block, and gets {}",
         info(owner.op).name, to_string(wanted), to_string(given));
  }
}

} // namespace kiln::detail::rules

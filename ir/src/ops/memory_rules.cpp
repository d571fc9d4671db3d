// Type rules for declaring, reading and writing places.
#include "ir/src/ops/type_rules.hpp"

#include <fmt/core.h>

namespace kiln::detail::rules {
namespace {

bool is_tensor(Type type) { return type.space == Space::In || type.space == Space::Out; }

Type first_operand(const Function& function, const Instruction& instruction) {
  return function[instruction.operands[0]].type;
}

Type variable(const Function& function, const Instruction& instruction) {
  const Type type = first_operand(function, instruction);
  if (type.space != Space::Var) {
    refuse(function, instruction, "the first operand must be a Var");
  }
  return type.element();
}

/// Throws unless the operands from `first` on can be stored in the first one.
void require_elements(const Function& function, const Instruction& instruction, std::size_t first) {
  const Type wanted = first_operand(function, instruction).element();
  for (std::size_t i = first; i < instruction.operands.size(); ++i) {
    const Type given = value_operand(function, instruction, i);
    if (given != wanted) {
      refuse(function, instruction,
             fmt::format("the value must be {}, so {}", to_string(wanted),
                         given.dtype != wanted.dtype ? "convert it with cast"
                                                     : "give both the same vector size"));
    }
  }
}

Type writable_element(const Function& function, const Instruction& instruction) {
  const Type element = load(function, instruction);
  if (first_operand(function, instruction).space == Space::In) {
    refuse(function, instruction, "an In cannot be written; make it an Out");
  }
  require_elements(function, instruction, 2);
  return element;
}

void check_order(const Function& function, const Instruction& instruction) {
  const auto order = static_cast<MemoryOrder>(instruction.attributes[0]);
  if (order == MemoryOrder::Relaxed) {
    return;
  }
  if (instruction.op == Op::AtomicLoad && order != MemoryOrder::Acquire) {
    refuse(function, instruction, "an atomic load is Relaxed or Acquire");
  }
  if (instruction.op == Op::AtomicStore && order != MemoryOrder::Release) {
    refuse(function, instruction, "an atomic store is Relaxed or Release");
  }
}

} // namespace

Type parameter(const Function& function, const Instruction& instruction) {
  const Type type = instruction.type;
  const bool is_scalar = type == Type{.dtype = type.dtype} && instruction.attributes[0] == 0;
  if (!is_scalar && (!is_tensor(type) || type.dtype == index_type)) {
    refuse(function, instruction, "a parameter is a tensor or a scalar");
  }
  return type;
}

Type shared(const Function& function, const Instruction& instruction) {
  const std::int64_t length = instruction.attributes[0];
  // The limit in bytes is checked when the arrays are laid out. This keeps that from overflowing.
  if (length < 1 || length > std::int64_t{1} << 32) {
    refuse(function, instruction, fmt::format("shared memory cannot have length {}", length));
  }
  return {.dtype = instruction.type.dtype, .lanes = instruction.type.lanes, .space = Space::Shared};
}

Type var(const Function& function, const Instruction& instruction) {
  Type type = value_operand(function, instruction, 0);
  type.space = Space::Var;
  return type;
}

Type extent(const Function& function, const Instruction& instruction) {
  if (!is_tensor(first_operand(function, instruction))) {
    refuse(function, instruction, "it is not a tensor");
  }
  const std::int64_t rank = function[instruction.operands[0]].attributes[0];
  for (const std::int64_t axis : instruction.attributes) {
    if (axis < 0 || axis >= rank) {
      refuse(function, instruction,
             fmt::format("its rank is {}, so it has no axis {}", rank, axis));
    }
  }
  return {.dtype = index_type};
}

Type get(const Function& function, const Instruction& instruction) {
  return variable(function, instruction);
}

Type set(const Function& function, const Instruction& instruction) {
  variable(function, instruction);
  require_elements(function, instruction, 1);
  return nothing;
}

Type load(const Function& function, const Instruction& instruction) {
  const Type array = first_operand(function, instruction);
  if (!is_tensor(array) && array.space != Space::Shared) {
    refuse(function, instruction, "the first operand must be a tensor or shared memory");
  }
  require_integer(function, instruction, 1, "the index");
  return array.element();
}

Type store(const Function& function, const Instruction& instruction) {
  writable_element(function, instruction);
  return nothing;
}

Type atomic(const Function& function, const Instruction& instruction) {
  const Type element = writable_element(function, instruction);
  if (element.lanes != 1 || size_of(element.dtype) < 4) {
    refuse(function, instruction, "atomics take scalars of 32 or 64 bits");
  }
  const bool compares = instruction.op == Op::AtomicMin || instruction.op == Op::AtomicMax ||
                        instruction.op == Op::AtomicCompareExchange;
  if (compares && kind_of(element.dtype) == Kind::Float) {
    refuse(function, instruction, "atomic min, max and compare-exchange take integers");
  }
  check_order(function, instruction);
  return instruction.op == Op::AtomicStore ? nothing : element;
}

} // namespace kiln::detail::rules

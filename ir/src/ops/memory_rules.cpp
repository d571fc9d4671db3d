// Type rules for declaring, reading and writing places.
#include "ir/src/ops/op_table.hpp"
#include "ir/src/ops/type_rules.hpp"

#include <fmt/core.h>

#include <bit>

namespace kiln::detail::rules {
namespace {

/// The limit in bytes is checked when the arrays are laid out. This keeps that from overflowing.
constexpr std::int64_t max_length = std::int64_t{1} << 32;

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

Type array_in(Space space, std::string_view what, const Function& function,
              const Instruction& instruction) {
  const std::int64_t length = instruction.attributes[0];
  if (length < 1 || length > max_length) {
    refuse(function, instruction, fmt::format("{} cannot have length {}", what, length));
  }
  return {.dtype = instruction.type.dtype, .lanes = instruction.type.lanes, .space = space};
}

Type element_of(const Function& function, const Instruction& instruction) {
  const Type array = first_operand(function, instruction);
  if (array.space < Space::Local || array.space > Space::Out) {
    refuse(function, instruction, "the first operand must be a tensor or an array");
  }
  require_integer(function, instruction, 1, "the index");
  return array.element();
}

void require_writable(const Function& function, const Instruction& instruction) {
  if (first_operand(function, instruction).space == Space::In) {
    refuse(function, instruction, "an In cannot be written; make it an Out");
  }
}

Type writable_element(const Function& function, const Instruction& instruction) {
  const Type element = element_of(function, instruction);
  require_writable(function, instruction);
  require_elements(function, instruction, 2);
  return element;
}

void check_hint(const Function& function, const Instruction& instruction) {
  if (static_cast<CacheHint>(instruction.attributes[0]) != CacheHint::Default &&
      !is_tensor(first_operand(function, instruction))) {
    refuse(function, instruction, "only a tensor is cached, so drop the hint");
  }
}

void check_scope(const Function& function, const Instruction& instruction, std::int64_t scope) {
  if (static_cast<MemoryScope>(scope) == MemoryScope::Cluster) {
    cluster_wide(function, instruction);
  }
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
  const bool is_value = type.space == Space::Value && instruction.attributes[0] == 0 &&
                        (type.lanes == 1 || !function.header.is_kernel());
  if (!is_value && (!is_tensor(type) || type.dtype == index_type)) {
    refuse(function, instruction, "a parameter is a tensor or a scalar");
  }
  return type;
}

Type shared(const Function& function, const Instruction& instruction) {
  const std::int64_t offset = instruction.attributes[1];
  if (offset != unplaced && (offset < 0 || offset > max_length || offset % widest_access != 0)) {
    refuse(function, instruction, fmt::format("shared memory cannot have offset {}", offset));
  }
  return array_in(Space::Shared, "shared memory", function, instruction);
}

Type local(const Function& function, const Instruction& instruction) {
  return array_in(Space::Local, "a local array", function, instruction);
}

Type remote(const Function& function, const Instruction& instruction) {
  cluster_wide(function, instruction);
  Type type = first_operand(function, instruction);
  if (type.space != Space::Shared) {
    refuse(function, instruction, "the first operand must be shared memory");
  }
  require_integer(function, instruction, 1, "the cube");
  type.space = Space::Cluster;
  return type;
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
  switch (instruction.op) {
  case Op::ExtentMultiplier: return {.dtype = u64};
  case Op::ExtentShift: return {.dtype = u32};
  default: return {.dtype = index_type};
  }
}

Type get(const Function& function, const Instruction& instruction) {
  return variable(function, instruction);
}

Type set(const Function& function, const Instruction& instruction) {
  variable(function, instruction);
  require_elements(function, instruction, 1);
  return nothing;
}

Type bounded(const Function& function, const Instruction& instruction) {
  const Type type{.dtype = first_operand(function, instruction).dtype == i64 ? i64 : index_type};
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    if (value_operand(function, instruction, i) != type) {
      refuse(function, instruction,
             "the offset, the index and the length are each one index, or each one i64");
    }
  }
  return type;
}

Type load(const Function& function, const Instruction& instruction) {
  check_hint(function, instruction);
  return element_of(function, instruction);
}

Type store(const Function& function, const Instruction& instruction) {
  check_hint(function, instruction);
  writable_element(function, instruction);
  return nothing;
}

Type vector_access(const Function& function, const Instruction& instruction) {
  const Type array = first_operand(function, instruction);
  if ((!is_tensor(array) && array.space != Space::Shared) || array.lanes != 1 ||
      array.dtype == index_type) {
    refuse(function, instruction,
           "the first operand must be a tensor or a shared array, of single elements that are no "
           "index");
  }
  check_hint(function, instruction);
  require_integer(function, instruction, 1, "the index");
  if (!has_sign(function[instruction.operands[1]].type.dtype)) {
    refuse(function, instruction, "the index must be signed");
  }
  const bool is_load = instruction.op == Op::LoadVector;
  const int lanes =
      is_load ? instruction.type.lanes : value_operand(function, instruction, 2).lanes;
  if (instruction.attributes[1] != 0 &&
      (!is_tensor(array) || !std::has_single_bit(static_cast<unsigned>(lanes)))) {
    refuse(function, instruction,
           "an aligned vector lies in a tensor, and has 1, 2, 4, 8 or 16 lanes");
  }
  if (is_load) {
    return {.dtype = array.dtype, .lanes = instruction.type.lanes};
  }
  require_writable(function, instruction);
  if (value_operand(function, instruction, 2).dtype != array.dtype) {
    refuse(function, instruction,
           fmt::format("the lanes must be {}, so convert them with cast", name_of(array.dtype)));
  }
  return nothing;
}

Type atomic(const Function& function, const Instruction& instruction) {
  const Op op = instruction.op;
  const Type element = writable_element(function, instruction);
  if (first_operand(function, instruction).space == Space::Local) {
    refuse(function, instruction, "no other unit sees a local array, so use a plain access");
  }
  if ((element.lanes != 1 && op != Op::AtomicAdd) || size_of(element.dtype) < 2) {
    refuse(function, instruction,
           "atomics take scalars of 16, 32 or 64 bits, and atomic_add vectors of them too");
  }
  if ((op == Op::AtomicAnd || op == Op::AtomicOr || op == Op::AtomicXor) &&
      kind_of(element.dtype) == Kind::Float) {
    refuse(function, instruction, "atomic and, or and xor take integers");
  }
  if ((op == Op::AtomicIncrement || op == Op::AtomicDecrement) && element.dtype != u32) {
    refuse(function, instruction, "atomic increment and decrement take u32");
  }
  check_order(function, instruction);
  check_scope(function, instruction, instruction.attributes[1]);
  return op == Op::AtomicStore ? nothing : element;
}

Type fence(const Function& function, const Instruction& instruction) {
  check_scope(function, instruction, instruction.attributes[0]);
  return nothing;
}

} // namespace kiln::detail::rules

// One function for each kind of instruction.
#pragma once

#include "codegen/src/llvm/lowering.hpp"

namespace kiln::detail::native {

void lower_block(Lowering& out, const Block& block);

// values.cpp
void lower_constant(Lowering& out, ValueId id);
void lower_position(Lowering& out, ValueId id);
void lower_elementwise(Lowering& out, ValueId id);
void lower_across_lanes(Lowering& out, ValueId id);

// control.cpp
void lower_variable(Lowering& out, ValueId id);
void lower_if(Lowering& out, ValueId id);
void lower_guard(Lowering& out, ValueId id);
void lower_loop(Lowering& out, ValueId id);
void lower_jump(Lowering& out, ValueId id);

// accesses.cpp
void lower_array(Lowering& out, ValueId id);
void lower_load(Lowering& out, ValueId id);
void lower_store(Lowering& out, ValueId id);

// atomics.cpp
void lower_atomic(Lowering& out, ValueId id);

// reports.cpp
void lower_bounded(Lowering& out, ValueId id);
void lower_assert(Lowering& out, ValueId id);
void lower_print(Lowering& out, ValueId id);

// planes.cpp
void lower_shuffle(Lowering& out, ValueId id);
void lower_ballot(Lowering& out, ValueId id);
void lower_election(Lowering& out, ValueId id);

/// The position in its cube of the gang's first unit, in an integer type.
inline llvm::Value* first_unit(Lowering& out, llvm::Type* type) {
  return out.b.CreateTrunc(out.b.CreateMul(out.gang, out.b.getInt64(out.gangs.size)), type);
}

} // namespace kiln::detail::native

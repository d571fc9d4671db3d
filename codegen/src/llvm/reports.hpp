// What a kernel tells the host: faults, and lines of text.
#pragma once

#include "codegen/src/llvm/lowering.hpp"

namespace kiln::detail::native {

/// Notes the active units whose subscripts are out of range, and gives the mask of the rest.
llvm::Value* check_subscript(Lowering& out, ValueId access);

/// Notes the active units in which a lane of a division's divisor is 0.
void check_divisor(Lowering& out, ValueId division);

/// Code for the start of the entry point, and for the end of a gang's turn. Call both once the body
/// has been lowered.
void clear_fault(Lowering& out);
void report_fault(Lowering& out);

} // namespace kiln::detail::native

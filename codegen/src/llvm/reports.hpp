// What a kernel tells the host: faults, and lines of text.
#pragma once

#include "codegen/src/llvm/lowering.hpp"

namespace kiln::detail::native {

/// Reports the first active unit whose subscript is out of range, and gives the mask of the rest.
llvm::Value* check_subscript(Lowering& out, ValueId access);

} // namespace kiln::detail::native

// The constant-folding pass.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// Helpers that serve any shape leave much behind that a given one does not need: `i * 1 + 0`, a
/// cast to the dtype that a value has, a branch on a constant. This pass computes what has constant
/// operands, applies the identities that hold for every value, and keeps only the block that a
/// constant condition takes. It leaves alone what would fault, so that the simulator still reports
/// it, and inexact functions, so that a constant gives what a variable would.
void fold_constants(Function& function);

} // namespace kiln::detail

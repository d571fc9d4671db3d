// Each check has branches of its own, and LLVM's time grows with the square of a function's blocks.
// So in a kernel with many checks, the instructions of one kind call one shared function.
#pragma once

#include "codegen/src/llvm/lowering.hpp"

namespace kiln::detail::native {

/// By `index_of`: the instructions whose checks are too many to lower in place.
std::vector<bool> choose_outlined(const Function& function);

/// Calls the function for this instruction's kind. If there is none yet, `lower` writes its body.
void lower_outlined(Lowering& out, ValueId id, llvm::function_ref<void(Lowering&, ValueId)> lower);

} // namespace kiln::detail::native

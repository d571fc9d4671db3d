// AVX-512's instructions for bf16, which take subnormals as zero. Each function here gives null
// where its instruction does not serve.
#pragma once

#include "codegen/src/llvm/lowering.hpp"

namespace kiln::detail::native {

/// The result of a `dot` that is `approx`.
llvm::Value* dot_by_bf16_instruction(Lowering& out, ValueId id);

/// What `convert` gives for these f32. A vector that has a subnormal branches to that.
llvm::Value* narrow_by_bf16_instruction(Lowering& out, llvm::Value* numbers);

} // namespace kiln::detail::native

// Constants and elementwise operations as CUDA expressions on single elements.
#pragma once

#include "codegen/src/cuda/prelude.hpp"

#include <span>
#include <string>

namespace kiln::detail::cuda {

/// An expression with exactly the type and the bits of `value`, whose dtype is not `index`.
std::string spell_constant(Prelude& prelude, Scalar value);

/// `op` on operands of which the first has dtype `from`, giving dtype `to`. Neither is `index`.
/// The operands are names or calls, which need no parentheses.
std::string spell_elementwise(Prelude& prelude, Op op, StorageType from, StorageType to,
                              std::span<const std::string> operands);

} // namespace kiln::detail::cuda

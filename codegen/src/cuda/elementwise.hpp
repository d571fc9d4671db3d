// Constants and elementwise operations as CUDA expressions on single elements.
#pragma once

#include "codegen/src/cuda/prelude.hpp"

#include <string>
#include <vector>

namespace kiln::detail::cuda {

/// An expression with exactly the type and the bits of `value`, whose dtype is not `index`.
std::string spell_constant(Prelude& prelude, Scalar value);

/// `op` on operands of dtype `from`, giving dtype `to`. Neither is `index`.
std::string spell_elementwise(Prelude& prelude, const Target& target, Op op, StorageType from,
                              StorageType to, std::vector<std::string> operands);

} // namespace kiln::detail::cuda

// Atomics and fences are inline PTX, since CUDA's functions for them take no memory order.
#pragma once

#include "codegen/src/cuda/prelude.hpp"

#include <string>

namespace kiln::detail::cuda {

/// Defines a function that does an atomic operation, and gives its name. It takes the address of
/// an element of `array`, and then the instruction's values.
std::string define_atomic(Prelude& prelude, const Instruction& atomic, Type array);

/// A statement.
std::string spell_fence(const Instruction& fence);

} // namespace kiln::detail::cuda

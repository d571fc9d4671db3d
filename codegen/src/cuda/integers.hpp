// The integer operations whose CUDA depends on the width or the sign.
#pragma once

#include "codegen/src/cuda/prelude.hpp"

#include <optional>
#include <span>
#include <string>

namespace kiln::detail::cuda {

/// An expression with exactly the type and the value of an integer.
std::string spell_integer(Prelude& prelude, Scalar value);

/// Nothing for the operations that are spelt alike for all integers.
std::optional<std::string> spell_by_width(Prelude& prelude, Op op, StorageType dtype,
                                          std::span<const std::string> operands);

} // namespace kiln::detail::cuda

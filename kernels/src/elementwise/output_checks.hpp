// Refuses the outputs that an elementwise operation could not write correctly.
#pragma once

#include <kiln/kernels/elementwise.hpp>

#include <span>
#include <string_view>

namespace kiln::detail {

/// Throws unless there is one of `shape` for each dtype, and none overlaps itself, another, or an
/// operand that is not the very same view. The operands broadcast to `shape`.
void check_elementwise_outputs(std::string_view operation, std::span<const TensorOrScalar> operands,
                               std::span<const Tensor> outputs, std::span<const StorageType> dtypes,
                               const Dims& shape);

} // namespace kiln::detail

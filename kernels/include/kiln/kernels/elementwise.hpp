// The operands of the operations that fuse a user's function.
#pragma once

#include <kiln/frontend/trace.hpp>
#include <kiln/runtime/tensor.hpp>

#include <variant>

namespace kiln {

/// An operand of an Elementwise. A host number keeps its dtype, and is a run-time argument.
using TensorOrScalar = std::variant<Tensor, Scalar>;

} // namespace kiln

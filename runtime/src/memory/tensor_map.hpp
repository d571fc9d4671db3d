// Tensors as TMA sees them.
#pragma once

#include <kiln/runtime/tensor.hpp>

#include <string_view>

namespace kiln::detail {

/// The rule of TMA's that the tensor breaks, or nothing.
std::string_view obstacle_to_map(const Tensor& tensor);

/// The rule of TMA's that a store to the tensor would break, or nothing.
std::string_view obstacle_to_store(const Tensor& tensor);

/// The strides in bytes of a tensor that breaks none. That of an axis with one element is made up,
/// since TMA has rules for it too.
Dims mapped_strides(const Tensor& tensor);

} // namespace kiln::detail

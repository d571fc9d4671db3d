// What every operation asks of an output and an operand.
#pragma once

#include <kiln/runtime/tensor.hpp>

namespace kiln::detail {

/// False if their addresses and strides show that no element is in both.
bool may_share_elements(const Tensor& first, const Tensor& second);

} // namespace kiln::detail

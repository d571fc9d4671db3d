// The strategies that only a sum has.
#pragma once

#include "kernels/src/reduce/tensors.hpp"

namespace kiln::detail {

/// Each takes a strategy as `SumStrategy::text` gives it.
void run_sum(const Stream& stream, const TensorReduction& sum, std::string_view strategy);
std::string describe_sum(const Device& device, const TensorReduction& sum,
                         std::string_view strategy);

} // namespace kiln::detail

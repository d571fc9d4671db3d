// Appends one function's instructions to another.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// Gives the results of `callee`, for operands of its parameters' dtypes. Each operand has `lanes`
/// lanes or one, and each result has `lanes`. That is the callee's own vector size, unless it is 1.
std::vector<ir::Value> inline_function(const ir::Builder& builder, const Function& callee,
                                       std::span<const ir::Value> operands, int lanes);

} // namespace kiln::detail

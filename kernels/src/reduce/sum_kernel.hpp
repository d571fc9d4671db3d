// The one-shot sum's kernel.
#pragma once

#include "kernels/src/reduce/sum_plan.hpp"

namespace kiln::detail {

/// Queues the sum that `plan` describes, into the one element of `out`.
void launch_sum(const Stream& stream, const SumPlan& plan, const Tensor& out);

} // namespace kiln::detail

// The one kernel behind every reduction.
#pragma once

#include "kernels/src/reduce/plan.hpp"

namespace kiln::detail {

/// A reduction that has been checked, and lacks only a plan.
struct ReduceCall {
  const Reduction& reduction;
  const ReduceOperands& operands;
  const ReduceProblem& problem;
  bool accumulates = false;
  bool is_checked = false;
};

/// Queues the kernel, with `outputs` in the places of the operands' `Out` tensors.
void launch_reduce(const Stream& stream, const ReduceCall& call, const ReducePlan& plan,
                   std::span<const Tensor> outputs);

} // namespace kiln::detail

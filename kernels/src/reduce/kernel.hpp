// The one kernel behind every reduction.
#pragma once

#include "kernels/src/reduce/plan.hpp"

namespace kiln::detail {

/// A reduction that has been checked, and lacks only a plan.
struct ReduceCall {
  Reduction reduction;
  bool accumulates = false;
  bool is_checked = false;
  ReduceProblem problem{};
  GeneralView view{};
  ReduceOperands operands{};
  /// Owns what the operands refer to, unless the caller does.
  std::shared_ptr<const void> arguments{};
};

/// The operands' `In` or `Out` tensors.
std::vector<Tensor> tensors_in(const ReduceOperands& operands, ir::Space space);

/// Queues the kernel, with `outputs` in the places of the operands' `Out` tensors.
void launch_reduce(const Stream& stream, const ReduceCall& call, const ReducePlan& plan,
                   std::span<const Tensor> outputs);

} // namespace kiln::detail

// The strategies that only a sum has. One shot is a plan of the one kernel, and a chain is several.
#pragma once

#include "kernels/src/reduce/problem.hpp"

namespace kiln::detail {

/// The strategy of each stage, if this one is a chain.
std::optional<std::string_view> chain_stage(std::string_view strategy);

/// Any strategy but a chain, in the planner's words.
std::string planner_strategy(const ReduceProblem& problem, std::string_view strategy);

/// The intermediates that a chained sum of `x` has. Its axes are in the order of memory.
std::int64_t chain_intermediates(const Tensor& x);

/// Sums parts of `x` into wide intermediates, and those into `out`, each under `stage`. A
/// vector size is for the loads of `x`.
void launch_chain(const Stream& stream, const Tensor& x, const Tensor& out, std::string_view stage,
                  std::optional<int> vector_size);

} // namespace kiln::detail

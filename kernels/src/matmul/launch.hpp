// Queues the kernels of a plan.
#pragma once

#include "kernels/src/matmul/plan.hpp"

namespace kiln::detail::matmul {

/// The problem has some elements.
void launch_matmul(const Stream& stream, const Plan& plan, const Problem& problem,
                   const Formula& formula);

} // namespace kiln::detail::matmul

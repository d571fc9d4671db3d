// Queues the kernels of a convolution's plan.
#pragma once

#include "kernels/src/conv/plan.hpp"

namespace kiln::detail::conv {

/// The result has some elements.
void launch_plan(const Stream& stream, const Plan& plan, const Problem& problem,
                 const matmul::EpilogueSpec& spec);

} // namespace kiln::detail::conv

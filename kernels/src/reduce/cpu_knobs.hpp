// The shape of a reduction on a CPU.
#pragma once

#include "kernels/src/reduce/knobs.hpp"
#include "kernels/src/reduce/problem.hpp"

namespace kiln::detail {

/// Fills in what is not forced, unless a routine or the layout of the cube is.
ReduceKnobs suited_to_cpu(ReduceKnobs knobs, const ReduceProblem& problem);

} // namespace kiln::detail

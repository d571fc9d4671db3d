// Runs the instructions that touch neither memory nor control flow.
#pragma once

#include "runtime/src/sim/machine.hpp"

namespace kiln::detail::sim {

/// Computes an instruction's result for the whole plane. None of them can trap, and a unit that
/// is not active never sees the result, so there is no mask.
void compute(Registers& registers, ValueId id);

} // namespace kiln::detail::sim

// Runs the instructions that touch neither memory nor control flow.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"

namespace kiln::detail::sim {

/// Runs an instruction of which each unit's part is its own. Only an active unit can fault.
void compute(Registers& registers, ValueId id, Mask active);

/// Runs a shuffle, a ballot or an election, which the whole plane has reached.
void exchange(Registers& registers, ValueId id);

} // namespace kiln::detail::sim

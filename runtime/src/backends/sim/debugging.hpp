// Runs the instructions with which a kernel checks itself, or tells what it has.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"

namespace kiln::detail::sim {

void run_bounded(Registers& registers, ValueId id, Mask active);
void run_assert(Registers& registers, ValueId id, Mask active);
/// Writes a line to standard output for each active unit.
void run_print(Registers& registers, ValueId id, Mask active);

} // namespace kiln::detail::sim

// Runs loads, stores and atomics for the active units, and checks each one's bounds.
#pragma once

#include "runtime/src/sim/machine.hpp"

namespace kiln::detail::sim {

void load(Registers& registers, ValueId id, Mask active);
void store(Registers& registers, ValueId id, Mask active);
/// The units take their turns in order.
void atomic(Registers& registers, ValueId id, Mask active);

} // namespace kiln::detail::sim

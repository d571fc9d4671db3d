// Copies that go on beside the unit that issues them, and its commits and waits.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"

namespace kiln::detail::sim {

/// Runs the instruction of an `Action::Issue`. False if it read what nothing had written.
bool issue(Registers& registers, ValueId id, Mask active);

} // namespace kiln::detail::sim

// Runs loads, stores, atomics and fences for the active units, with every check.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"

namespace kiln::detail::sim {

/// False if a unit read what nothing has written. `GridContext::early_read` is then set, and the
/// units must go no further.
[[nodiscard]] bool run_access(Registers& registers, ValueId id, Mask active);

void run_fence(Registers& registers, ValueId id, Mask active);

} // namespace kiln::detail::sim

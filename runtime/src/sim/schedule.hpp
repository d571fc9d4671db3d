// Decides which plane of which cube runs next.
#pragma once

#include "runtime/src/sim/machine.hpp"

namespace kiln::detail::sim {

/// Runs a launch to its end, or throws at its first fault. Cubes run one at a time, in order.
/// While those that have started are polling, more start, up to what the target could hold.
void run_grid(const Code& code, const Run& run);

} // namespace kiln::detail::sim

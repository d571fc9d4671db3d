// Decides which cluster runs next.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"

namespace kiln::detail::sim {

/// Runs a launch to its end, or throws at its first fault. Clusters run one at a time, or with a
/// seed, a few. While those that have started wait, more start, up to what the target could hold.
void run_grid(const Code& code, const Run& run);

} // namespace kiln::detail::sim

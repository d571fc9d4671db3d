// The counter of a `for` loop.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"

namespace kiln::detail::sim {

/// The active units whose counter has not reached the loop's end. Throws for a step of 0.
Mask still_counting(Registers& registers, ValueId loop, Mask active);

/// Throws if a counter leaves the range of its dtype.
void advance_counter(Registers& registers, ValueId loop, Mask active);

} // namespace kiln::detail::sim

// Runs arithmetic and conversions for the active units.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"

namespace kiln::detail::sim {

/// Throws at a signed overflow or a division by zero.
void compute_elementwise(Registers& registers, ValueId id, Mask active);

/// Runs `reinterpret`, `extract`, `join` or `dot`.
void compute_across_lanes(Registers& registers, ValueId id, Mask active);

} // namespace kiln::detail::sim

// TMA's copies between a tensor and shared memory.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"

namespace kiln::detail::sim {

/// One unit's copy of a box or of a run of vectors. False if it read what nothing had written.
bool run_tma(Registers& registers, ValueId id, std::size_t unit);

} // namespace kiln::detail::sim

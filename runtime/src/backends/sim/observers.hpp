// Finds the plain accesses that a kernel makes because of what an atomic on their array returned.
#pragma once

#include "runtime/src/backends/sim/code.hpp"

namespace kiln::detail::sim {

/// The atomics whose results steer a plain access to their own array, and those accesses. A result
/// steers an access if it decides whether that is reached, or its subscript. It may do so by way
/// of variables, shuffles and memory, or by ending a loop that comes before the access.
std::vector<ValueId> find_observers(const Code& code);

} // namespace kiln::detail::sim

// Finds the values on which it depends whether a loop ever ends.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail::sim {

/// The values and variables that decide, within loops, where a unit goes and what it does to
/// memory. A unit that comes back to the same place with these and memory unchanged will do so
/// for ever, whatever else it computes on the way, such as a count of its tries.
std::vector<ValueId> find_steering(const Function& function);

} // namespace kiln::detail::sim

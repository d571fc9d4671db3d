// Holds a user's function to working lane by lane. Otherwise its results would depend on which
// elements a plan puts in one vector, or gives to one unit.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// Throws if the function reads its unit's position, or works with other units.
void check_alone(const Function& function);

/// Throws unless each lane of each result is the same function of that lane of the operands.
void check_lane_by_lane(const Function& function);

} // namespace kiln::detail

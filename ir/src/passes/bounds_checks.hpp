// The pass that adds bounds checks.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// In a checked kernel, marks each subscript for a GPU to test, unless it is plainly in range: a
/// constant, a position or a loop's counter that stays below the array's length, as `i` does under
/// `if (i < x.len())`. NVRTC would keep that test, since it cannot tell that `i` is not negative.
void add_bounds_checks(Function& function);

} // namespace kiln::detail

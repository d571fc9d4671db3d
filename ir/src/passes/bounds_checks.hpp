// The pass that adds bounds checks.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// In a checked kernel, marks each subscript for a GPU to test, unless it is plainly in range: a
/// constant, a unit's position or the counter of a loop with constant bounds, within a constant
/// length. NVRTC removes more of the tests, such as one that repeats a branch's condition.
void add_bounds_checks(Function& function);

} // namespace kiln::detail

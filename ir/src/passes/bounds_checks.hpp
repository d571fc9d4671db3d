// The pass that adds bounds checks.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// In a checked kernel, marks each subscript for a GPU to test, unless it is sure to be in range.
/// That follows from constants, positions, loops' bounds and the conditions around it, as for
/// `x[i]` under `if (i < x.len())`, or `tile[unit_pos / 16 * 4 + 3]`. NVRTC would keep most such
/// tests, and they would stop it from merging loads and from keeping a tile's inner loop small.
void add_bounds_checks(Function& function);

} // namespace kiln::detail

// Keeps the width of `index` from changing what a checked kernel computes.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// An index means a 64-bit integer. Where a checked kernel's indices are lowered to 32 bits, this
/// makes an i64 of each one that is not proved to fit, and leaves the others as they are.
void widen_indices(Function& function);

} // namespace kiln::detail

// Spares a view the divisions that turn a position into coordinates.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// A division takes a GPU some 20 instructions, or 80 in 64 bits. Where the divisor is
/// `max(extent, 1)` of a tensor, this makes it a `fast_divide`, whose operands the launch works
/// out. It follows `widen`, which knows the range of a remainder and not that of a difference.
void speed_up_extent_divisions(Function& function);

} // namespace kiln::detail

// A step before lowering.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail::native {

/// Only the simulator needs a `bounded` that has no check. This pass removes each, and folds what
/// that makes constant. A view's subscript is then plain arithmetic, in which ramps can be found.
/// It removes no dead code, since an unused load must still report its fault.
void fold_unchecked_bounds(Function& function);

} // namespace kiln::detail::native

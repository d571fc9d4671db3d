// The common-subexpression pass.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// Every literal and every call of a helper appends its own instructions, so an expansion repeats
/// itself. This pass has each use take the first instruction that gives the same value in its
/// block or one around it. Loads and reads of a `Var` are the same only with no effect between.
void merge_common_subexpressions(Function& function);

} // namespace kiln::detail

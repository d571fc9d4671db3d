// The part of a function that some of its instructions need.
#pragma once

#include "ir/src/function.hpp"

#include <vector>

namespace kiln::detail {

/// The `roots`, and all that decides their operands and whether they run: the branches and loops
/// around them, the jumps that would skip them, and each assignment to a variable that they read.
/// It does not follow a load to the stores before it. What the `given` values need is left out, and
/// so are they. The result is subscripted by `index_of`.
std::vector<bool> slice_of(const Function& function, std::span<const ValueId> roots,
                           std::span<const ValueId> given = {});

} // namespace kiln::detail

// Tells the condition of an else-if from a statement that was written before it.
#pragma once

#include "ir/src/function.hpp"

#include <optional>

namespace kiln::detail {

/// C++ computes the condition before it calls `else_if`, so whatever follows the `if` has to move
/// into its second block. This gives the first instruction in or under `stretch` that the other
/// units would then miss, and whose result `condition` does not need. Loads, and variables and
/// local arrays that the stretch itself declares, are missed by none.
std::optional<ValueId> find_stray_effect(const Function& function, const Block& stretch,
                                         ValueId condition);

} // namespace kiln::detail

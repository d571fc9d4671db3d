// The verifier.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// Throws unless every instruction stands in one block, matches its row of the op table, and
/// uses only values that are in sight. The Builder checks as it goes, so this is for whatever
/// else makes or changes a function.
void verify(const Function& function);

} // namespace kiln::detail

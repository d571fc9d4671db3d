// What happens to every function between its expansion and a back end.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// Runs the passes in order, and verifies what they leave.
void run_passes(Function& function);

} // namespace kiln::detail

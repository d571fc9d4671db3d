// The dead-code pass.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// Removes what cannot change a result: values and arrays that nothing uses, a `Var` that nothing
/// reads, a branch with nothing in it, and whatever follows a jump. NVRTC would drop most of that
/// too, but not the room that an unused array takes in shared memory.
void remove_dead_code(Function& function);

} // namespace kiln::detail

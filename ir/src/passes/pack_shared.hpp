// The pass that packs shared memory.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// Shared memory limits how many cubes a multiprocessor holds, and each helper declares its own.
/// This pass gives every array an offset. One takes the room of another if a barrier that every
/// unit passes lies between the other's last use and its own first. An array that is used in a loop
/// lives for the whole loop, and one that other cubes or inline PTX can reach lives throughout. A
/// function that states any offset is left as it is.
void pack_shared_memory(Function& function);

} // namespace kiln::detail

// Frees the records of instructions that are no longer part of a kernel.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// Renumbers a kernel's instructions in the order of the text. Passes leave most records
/// unreachable, and a device keeps each of its functions for good. The function has been verified.
Function compacted(Function function);

} // namespace kiln::detail

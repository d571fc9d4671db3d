// The canonical-order pass.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// g++ and clang++ evaluate operands in opposite orders, so one kernel expands into two different
/// instruction sequences, with two texts and two cache keys. Between each two effects, this pass
/// puts the loads and what they need first, then the rest, each in the order of first use. Nothing
/// crosses an effect. Instructions that nothing uses have no such order, and are removed.
void order_canonically(Function& function);

} // namespace kiln::detail

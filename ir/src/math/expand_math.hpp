// Writes the inexact math functions in the IR's exact operations.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// For a back end that has no math library. Replaces every inexact instruction by exact ones that
/// meet the limits of docs/math.md, and give the same bits whether or not `a * b + c` fuses. They
/// have no branches, but for a `guard` around the reduction of huge angles.
///
/// It runs after the passes. Every instruction keeps its id and its type, and new ones are
/// appended, so what was made from the function before still indexes it.
void expand_math(Function& function);

} // namespace kiln::detail

// A product of tiles on the CPU. One unit computes all of it in register blocks, with whole
// vectors, and then each unit takes its own elements.
#pragma once

#include "frontend/src/tile/products.hpp"

namespace kiln::detail {

void multiply_on_cpu(const Holders& holders, const SumRegisters& sum, const SharedTile& a,
                     const SharedTile& b, SumUpdate update);

} // namespace kiln::detail

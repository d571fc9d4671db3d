// The products whose units read their own elements of the factors from shared memory.
#pragma once

#include "frontend/src/tile/products.hpp"

namespace kiln::detail {

/// A layout in which `add_by_fma` reads only whole vectors of such factors.
TileLayout layout_for_units(const SumRegisters& sum, const ProductForm& form);

/// Each unit takes the inner products for its own elements, in any layout.
void add_by_fma(const Holders& holders, const SumRegisters& sum, const SharedTile& a,
                const SharedTile& b);

/// On the tensor cores, which take f64 from registers alone.
void add_by_f64_mma(const Holders& holders, const SumRegisters& sum, const SharedTile& a,
                    const SharedTile& b);

} // namespace kiln::detail

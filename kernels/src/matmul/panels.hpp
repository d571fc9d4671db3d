// The CPU's usual routine. It copies a step of each factor to a panel that stays in the cache, and
// goes over the two with a block of sums that fills the vector registers.
#pragma once

#include "kernels/src/matmul/panel_copies.hpp"

namespace kiln::detail::matmul {

/// The vectors across a block, in a tile that is `n` wide. Each unit has one column of each.
int block_vectors(const CpuArithmetic& arithmetic, int n);

/// `depth` is the extent of k. The tile's step is whole vectors of words.
void expand_panels(Scope& s, const PanelFactor& a, const PanelFactor& b, const Int& depth,
                   const Epilogue& epilogue, const Schedule& schedule, const Tiling& tiling);

} // namespace kiln::detail::matmul

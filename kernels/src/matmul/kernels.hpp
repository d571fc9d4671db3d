// The kernels of a matmul.
#pragma once

#include "kernels/src/matmul/epilogue.hpp"

namespace kiln::detail::matmul {

/// The signature of each routine's kernel.
using ProductKernel = void(Scope&, const StoredFactor& a, const StoredFactor& b, const Epilogue&,
                           const Schedule&, const Tiling&);

/// Every routine with stages.
ProductKernel tiles_kernel;
ProductKernel panels_kernel;

/// Reads both operands straight into registers, for a tile of a few rows. `a` is row-major, and the
/// units stand along the lines of `b`. Its cube has `thin_units`, and each of those two columns.
ProductKernel thin_kernel;
inline constexpr int thin_units = 256;

/// The CPU's routine for a few rows. In both factors, neighbours along k are neighbours in memory.
/// It takes so many lines of `b` at once, or as many as it has units.
ProductKernel dots_kernel;
inline constexpr int dot_lines = 4;

/// Adds the splits' partial sums in order. They are [splits * batches, m, n], in vectors of 16
/// bytes. Its cube has a unit for each vector of a tile.
void finish_kernel(Scope& s, In<Number> partials, const Epilogue& epilogue,
                   const Schedule& schedule, const Tiling& tiling, Int splits);

} // namespace kiln::detail::matmul

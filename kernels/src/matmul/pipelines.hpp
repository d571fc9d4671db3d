// The two loops that carry operands through shared memory to the sums, and those to the epilogue.
#pragma once

#include "kernels/src/matmul/epilogue.hpp"
#include "kernels/src/matmul/loaders.hpp"
#include "kernels/src/matmul/products.hpp"

#include <kiln/frontend/stage_memory.hpp>

namespace kiln::detail::matmul {

/// Every unit loads some steps ahead, and multiplies.
void expand_unit_pipeline(Scope& s, const Tiling& tiling, const Schedule& schedule,
                          const UnitLoader& a, const UnitLoader& b, const CubeProduct& product,
                          const Epilogue& epilogue);

/// One unit loads, and up to three warpgroups multiply. A cluster shares `b`. It starts early.
void expand_hopper_pipeline(Scope& s, const Tiling& tiling, const Schedule& schedule,
                            const BoxLoader& a, const BoxLoader& b, const Epilogue& epilogue);

/// The warpgroups that multiply in the Hopper pipeline.
inline int multiplying_warpgroups(const Tiling& tiling) {
  return tiling.m == 256 ? 2 : tiling.m / 64;
}

inline StageMemoryConfig ring_config(const Tiling& tiling, int rows, StorageType dtype,
                                     MatrixOrder order) {
  return {dtype, rows, tiling.k, rows, tiling.k, order, swizzle_of(dtype, tiling.k), tiling.stages};
}

} // namespace kiln::detail::matmul

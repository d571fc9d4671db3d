// The CPU's routine. A cube is one gang of units: it copies a step of each factor to panels that
// stay in the cache, and goes over those with a block of sums that fills the vector registers.
#pragma once

#include "kernels/src/matmul/epilogue.hpp"
#include "kernels/src/matmul/loaders.hpp"

namespace kiln::detail::matmul {

/// The sums that are in registers at once. A pair of columns from each unit fills two registers.
struct RegisterBlock {
  RegisterBlock(const Target& target, StorageType sums)
      : units(target.vector_bytes / static_cast<int>(size_of(sums))),
        pairs(target.vector_registers >= 32 ? 2 : 1) {}

  /// The sums of this many rows take three quarters of the registers, which leaves room for the
  /// factors.
  static constexpr int rows = 6;
  [[nodiscard]] int columns() const { return 2 * pairs * units; }

  /// The units of the cube.
  int units;
  /// The pairs of columns of each unit.
  int pairs;
};

/// `depth` is the extent of k. The tile is whole blocks, and its step a multiple of the units.
void expand_panels(Scope& s, const GatheredFactor& a, const GatheredFactor& b, const Int& depth,
                   const Epilogue& epilogue, const Schedule& schedule, const Tiling& tiling);

} // namespace kiln::detail::matmul

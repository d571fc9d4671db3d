// How a cube whose units all load and all multiply holds its tile of sums.
#pragma once

#include "kernels/src/matmul/epilogue.hpp"
#include "kernels/src/matmul/loaders.hpp"

#include <kiln/frontend/tile_sum.hpp>

namespace kiln::detail::matmul {

/// A cube's accumulator. It takes each step along k in slices, and reads each into registers while
/// it adds the one before. So a step's last slice waits there, and its products hide the first
/// reads of the next step.
struct CubeProduct {
  /// What its reads need of the stages, to fall in different banks.
  Swizzle swizzle;
  int padding;
  std::function<void()> clear;
  /// Adds the product of two whole stages. Between its slices, it runs each of the `copies`.
  std::function<void(const StridedTile& a, const StridedTile& b,
                     std::span<const DeferredCopy> copies)>
      add;
  /// Adds the slice that still waits.
  std::function<void()> flush;
  std::function<void(const TileEpilogue&)> write;
};

inline bool is_byte(StorageType dtype) { return dtype == i8 || dtype == u8; }

/// The accumulator's dtype, in which products of this dtype add up.
StorageType sum_dtype(StorageType operand);

/// `total` plus a term. Integers wrap, as the tensor cores' do.
Number accumulated(const Number& total, const Number& term);
/// `value` times a factor. Integers wrap.
Number scaled(const Number& value, const Number& factor);

/// Each plane has a part of the tile, and uses `mma` on factors of these dtypes.
CubeProduct plane_product(Scope& s, const Tiling& tiling, StorageType a_dtype, StorageType b_dtype);
int plane_product_units(const Tiling& tiling);

/// Each unit has some rows and columns of the tile, and uses no tensor core. The stages hold the
/// dtype of the sums, and are column-major: other reads would clash in the banks of the registers.
CubeProduct unit_product(Scope& s, const Tiling& tiling, StorageType sums);
/// The units of a `unit_product`. They stand 8 across, and each has half as many rows as a step has
/// k: 32 bytes of them.
inline int unit_product_units(const Tiling& tiling) { return 8 * tiling.m / (tiling.k / 2); }
/// A `unit_product`'s stages have padding and no swizzle, which would take a register for each k's
/// address.
inline constexpr int unit_product_padding = 1;
/// A `unit_product`'s step along k. The next step's factors wait in registers.
inline int unit_product_depth(StorageType sums) { return 64 / static_cast<int>(size_of(sums)); }

} // namespace kiln::detail::matmul

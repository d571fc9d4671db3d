// How a cube whose units all load and all multiply holds its tile of sums.
#pragma once

#include "kernels/src/matmul/schedule.hpp"

#include <kiln/kernels/tile_sum.hpp>

namespace kiln::detail::matmul {

struct CubeProduct {
  std::function<void()> clear;
  /// Of two whole stages.
  std::function<void(const StridedTile& a, const StridedTile& b)> add;
  std::function<void(const TileSum::PairFunction<void>&)> for_each_pair;
};

/// In which products of this dtype add up.
StorageType sum_dtype(StorageType operand);

/// `total` plus a term. Integers wrap, as the tensor cores' do.
Number accumulated(const Number& total, const Number& term);
/// The same for a product.
Number scaled(const Number& value, const Number& factor);

/// Each plane has a part of the tile, and uses `mma`.
CubeProduct plane_product(Scope& s, const Tiling& tiling, StorageType sums);
int plane_product_units(const Tiling& tiling);

/// Each unit has some rows and columns of the tile, and uses no tensor core. The stages hold the
/// dtype of the sums, and are column-major: other reads would clash in the banks of the registers.
CubeProduct unit_product(Scope& s, const Tiling& tiling, StorageType sums);
inline constexpr int unit_product_units = 256;

} // namespace kiln::detail::matmul

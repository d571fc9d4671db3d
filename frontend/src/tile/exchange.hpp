// Moves a tile's elements between units.
#pragma once

#include "frontend/src/tile/tile_data.hpp"

namespace kiln::detail {

/// A copy of a tile in shared memory, which any unit of the team may read until `finish`.
class TileExchange {
public:
  /// Reads take vectors of up to `lanes`, at multiples of that.
  TileExchange(const Holders& holders, const Tile& tile, int lanes);

  /// `count` neighbours in a row.
  [[nodiscard]] Number read(const Int& row, const Int& column, int count) const;
  /// Waits until every unit has read, so that the memory can be used again.
  void finish() const { holders_.barrier(); }

private:
  [[nodiscard]] Place<Number> vector_at(const Int& row, const Int& column) const;

  const Holders& holders_;
  int lanes_;
  /// The vectors from one row to the next, and of the whole tile.
  int pitch_;
  int length_;
  Shared<Number> memory_;
};

/// The tile in a layout of its own shape.
Tile converted(const Holders& holders, const Tile& tile, const TileLayout& layout);

/// A tile in a sum's layout with its pairs traded into runs of 8, by shuffles. Any other tile, or
/// one whose units hold too few columns for that, stays as it is.
Tile with_longer_runs(const Holders& holders, const Tile& tile);

} // namespace kiln::detail

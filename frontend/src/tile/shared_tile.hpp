// How a SharedTile lies in memory, and how units fill and read one.
#pragma once

#include "frontend/src/tile/holders.hpp"

#include <kiln/frontend/stage_memory.hpp>
#include <kiln/frontend/tile_memory.hpp>

namespace kiln::detail {

/// Throws as `SharedTile::memory` does.
ir::Builder builder_of(const SharedTile& tile, Location at);

/// Some stages that each hold a tile of this shape, padded as a SharedTile is.
StageMemoryConfig padded_stages(TileShape shape, StorageType dtype, int stages, Location at);

/// Has the team share out a row-major tile's vectors, in a loop that calls `visit(row, column)`.
void for_each_vector(const Holders& holders, const StridedTile& tile,
                     llvm::function_ref<void(const Int& row, const Int& column)> visit);

/// Waits until the team and the tensor cores can read what its units have written.
void publish_shared(const Holders& holders);

/// A coordinate with its constant part kept apart, so that several places can share one address.
struct SplitCoordinate {
  SplitCoordinate(const Int& own, int constant = 0) : base(own), offset(constant) {}

  [[nodiscard]] Int whole() const { return base + offset; }

  Int base;
  int offset;
};

/// One of a unit's vectors. In the last round, some units may have none.
struct StageVector {
  SplitCoordinate row;
  Int column;
  Bool exists;
};

/// The unit's share in `for_each_vector`, with no loop.
std::vector<StageVector> unit_vectors(const Holders& holders, const StridedTile& tile);

/// The vector that holds an element.
Place<Number> vector_at(const StridedTile& tile, const SplitCoordinate& row,
                        const SplitCoordinate& column);

/// `lanes` neighbours in a row, from a multiple of `lanes`. A column-major tile gives only one.
Number read_shared(const StridedTile& tile, const SplitCoordinate& row,
                   const SplitCoordinate& column, int lanes);

} // namespace kiln::detail

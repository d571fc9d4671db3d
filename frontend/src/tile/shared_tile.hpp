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

/// Has the team share out a row-major tile's vectors, and calls `visit(row, column)` for each. A
/// loop that is not unrolled takes less time to compile.
void for_each_vector(const Holders& holders, const StridedTile& tile, Unrolling unrolling,
                     llvm::function_ref<void(const Int& row, const Int& column)> visit);

/// Waits until the team and the tensor cores can read what its units have written.
void publish_shared(const Holders& holders);

/// `lanes` neighbours in a row, from a multiple of `lanes`. A column-major tile gives only one.
Number read_shared(const StridedTile& tile, const Int& row, const Int& column, int lanes);

} // namespace kiln::detail

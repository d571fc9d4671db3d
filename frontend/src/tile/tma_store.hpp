// Stores an accumulator's tile through TMA, so that the units can go on to the next tile at once.
#pragma once

#include "frontend/src/tile/box.hpp"

namespace kiln::detail {

/// The shared memory that such a store needs, or 0 if this one cannot go that way.
std::int64_t tma_staging_bytes(const Holders& holders, const ir::Value& tensor,
                               const BoxAccess& box, const TileLayout& layout);

/// Starts the store. The kernel waits for it before it ends.
void store_by_tma(const Holders& holders, const ir::Value& tensor, const BoxAccess& box,
                  const TileLayout& layout, std::span<const Number> pairs);

/// A coordinate as an i32. One that is too far away stays outside every tensor that TMA takes.
Int tma_coordinate(const Int& coordinate);

} // namespace kiln::detail

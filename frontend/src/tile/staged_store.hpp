// Stores an accumulator's tile, or its transpose, through shared memory.
#pragma once

#include "frontend/src/tile/box.hpp"

namespace kiln::detail {

/// The shared memory that a store through TMA needs, or 0 if TMA cannot take this one.
std::int64_t tma_staging_bytes(const Holders& holders, const BoxAccess& box,
                               const TileLayout& layout);

/// How TMA writes a box.
struct TmaWrite {
  /// Whether it adds to the tensor's elements.
  bool adds;
  Bool is_streamed;
};

/// Starts such a store, so that the units can go on at once. The kernel waits for it before it
/// ends.
void store_by_tma(const Holders& holders, const ir::Value& tensor, const BoxAccess& box,
                  const TileLayout& layout, std::span<const Number> runs, const TmaWrite& write);

/// The shared memory that a store along the rows needs, or 0 if that would gain nothing.
std::int64_t row_staging_bytes(const Holders& holders, const BoxAccess& box,
                               const TileLayout& layout);

/// For rows with no alignment: neighbouring units store neighbouring elements, and so fill sectors.
void store_along_rows(const Holders& holders, const BoxAccess& box, const TileLayout& layout,
                      std::span<const Number> pairs);

/// A coordinate as an i32. One that is too far away stays outside every tensor that TMA takes.
Int tma_coordinate(const Int& coordinate);

} // namespace kiln::detail

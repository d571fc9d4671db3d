// What a StridedTile's format must keep to.
#pragma once

#include <kiln/kernels/strided_tile.hpp>

#include <string>

namespace kiln::detail::tiles {

/// A row-major tile's rows, or a column-major one's columns.
inline int line_count(const TileFormat& format) {
  return format.order == MatrixOrder::RowMajor ? format.rows : format.columns;
}

/// The elements in each of those.
inline int line_length(const TileFormat& format) {
  return format.order == MatrixOrder::RowMajor ? format.columns : format.rows;
}

/// The rule that the format breaks, or nothing. `subject` is "a tile" or "a stage".
std::string broken_rule(const TileFormat& format, StorageType dtype, std::string_view subject);

} // namespace kiln::detail::tiles

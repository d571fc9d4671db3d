// What a StridedTile's format must keep to, and how a TileSum lies in registers.
#pragma once

#include <kiln/kernels/stage_memory.hpp>
#include <kiln/kernels/tile_sum.hpp>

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

/// The rules that every tiling layout has.
std::optional<InvalidConfigError> check_extents(const StageMemoryConfig& config);

/// Holds the coordinates of one access to their extents, as a view does. In the array, one that is
/// too large would reach another tile unseen.
class CoordinateChecks {
public:
  explicit CoordinateChecks(ir::Builder builder) : builder_(std::move(builder)) {}

  /// The coordinate as an index. A constant that is not from 0 to before `count` throws, and any
  /// other such number is a fault.
  Int below(int count, const Term& coordinate);
  /// The offset that follows from those coordinates. After a fault, it is outside every array.
  [[nodiscard]] Int guarded(const Int& offset) const;

private:
  ir::Builder builder_;
  std::optional<ir::Value> verdict_;
};

/// A plane and a warpgroup hold their sums alike: in blocks of this size, a vector for each.
inline constexpr int block_rows = 16;
inline constexpr int block_columns = 8;

inline int band_rows(TileTeam team) {
  return team == TileTeam::Plane ? block_rows : 4 * block_rows;
}

} // namespace kiln::detail::tiles

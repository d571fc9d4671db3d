// What a StridedTile's format must keep to, and how a TileSum lies in registers.
#pragma once

#include <kiln/frontend/stage_memory.hpp>
#include <kiln/frontend/tile_sum.hpp>

#include <string>

namespace kiln::detail::tiles {

/// The rule that the format breaks, or nothing. `subject` is "a tile" or "a stage".
std::string broken_rule(const TileFormat& format, StorageType dtype, std::string_view subject);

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

inline int band_rows(TileTeam team) {
  return (team == TileTeam::Plane ? 1 : 4) * TileSum::block_rows;
}

/// The columns of a factor that one instruction takes.
inline int step_of(StorageType dtype) {
  return wgmma_depth_bytes / static_cast<int>(size_of(dtype));
}

/// In which order the four quarters of a square of 16 rows and one step come.
enum class Quarters : std::uint8_t { DownFirst, AlongFirst };

/// A unit's fragment of such a square. A first factor's quarters come down first.
Number load_square(const Scope& s, const StridedTile& square, Quarters quarters);

/// Neighbours in a row of a sum trade runs, so that the i-th of each `runs.size()` units ends with
/// the i-th run of them all.
Number trade_runs(const Scope& s, const std::vector<Number>& runs, int distance = 1);

} // namespace kiln::detail::tiles

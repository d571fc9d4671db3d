// What a Tile holds, and how tiles of different shapes and layouts meet.
#pragma once

#include "frontend/src/tile/holders.hpp"

namespace kiln::detail {

/// A tile has either a layout and runs, or a formula.
struct TileData {
  /// Gives the elements of a row in some columns, or one value for them all.
  using Formula = std::function<Number(const Int& row, const Int& columns)>;

  ir::Builder builder;
  TileShape shape;
  StorageType dtype;
  Location at;
  UnitGroups teams{};
  std::optional<TileLayout> layout{};
  /// The unit's vectors, in the order of `for_each_run`.
  std::vector<Number> runs{};
  Formula formula{};
};

inline Holders holders_of(const Tile& tile, Location at) { return {tile.data()->builder, at}; }

/// A tile of these runs. A scalar among them fills its run.
Tile make_tile(const Holders& holders, TileShape shape, const TileLayout& layout,
               const std::vector<Number>& runs);
/// A tile of the unit's single elements, row by row.
Tile tile_of_elements(const Holders& holders, TileShape shape, const TileLayout& layout,
                      const std::vector<Number>& elements);

/// The shape that the operands broadcast to. Throws if there is none.
TileShape common_shape(std::span<const TileOperand> operands);
/// Throws unless a tile of the shape `own` broadcasts to `shape`, which is that of `what`.
void require_broadcast(const Holders& holders, TileShape own, TileShape shape,
                       std::string_view what);

/// The tile's own layout, or for a formula that of a load.
TileLayout layout_of(const Holders& holders, const Tile& tile);
/// The layout of the first operand that has one and has all of `shape`, or else that of a load.
TileLayout common_layout(const Holders& holders, std::span<const TileOperand> operands,
                         TileShape shape);

/// A tile's values for each run of a layout that it broadcasts to. A single row or column is
/// converted if it needs that. For any other tile that needs it, this throws, and says that the
/// layout is that of the tile made at `owner`.
std::vector<Number> runs_in(const Holders& holders, const Tile& tile, const TileLayout& layout,
                            Location owner = {});
/// The same, with a value for each register of the layout.
std::vector<Number> elements_in(const Holders& holders, const Tile& tile, const TileLayout& layout,
                                Location owner = {});

/// The operand as a tile. A literal takes `dtype`.
Tile as_tile(const Holders& holders, const TileOperand& operand, StorageType dtype);

} // namespace kiln::detail

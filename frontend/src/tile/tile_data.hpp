// What a Tile holds, and how tiles of different shapes and layouts meet.
#pragma once

#include "frontend/src/tile/holders.hpp"

namespace kiln::detail {

class RunFinder;

/// A tile has either a layout and runs, or a formula, which is expanded in the layout of each tile
/// that it meets.
struct TileData {
  /// Gives the runs of a layout that the tile broadcasts to. A scalar stands for a whole run.
  using Formula = std::function<std::vector<Number>(RunFinder&, const TileLayout&)>;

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

/// The line that made the tile whose layout `common_layout` takes.
Location owner_of(std::span<const TileOperand> operands, const TileLayout& layout);
/// Throws if all the operands are scalars.
const TileOperand& first_tile(std::span<const TileOperand> operands);

/// Does what `runs_in` does. It expands each formula once, however many others use it.
class RunFinder {
public:
  RunFinder(const Holders& team, Location layouts_owner) : holders(team), owner_(layouts_owner) {}

  std::vector<Number> runs_of(const Tile& tile, const TileLayout& layout);

  const Holders& holders;

private:
  Location owner_;
  std::multimap<const TileData*, std::pair<TileLayout, std::vector<Number>>> expanded_;
};

/// A value for each register of a layout, from one for each run, and the reverse.
std::vector<Number> split_runs(const std::vector<Number>& runs, const TileLayout& layout);
std::vector<Number> join_runs(const std::vector<Number>& elements, const TileLayout& layout);

/// A tile's values for each run of a layout that it broadcasts to. A single row or column is
/// converted if it needs that. For any other tile that needs it, this throws, and says that the
/// layout is that of the tile made at `owner`.
std::vector<Number> runs_in(const Holders& holders, const Tile& tile, const TileLayout& layout,
                            Location owner = {});
/// The same, with a value for each register of the layout.
std::vector<Number> elements_in(const Holders& holders, const Tile& tile, const TileLayout& layout,
                                Location owner = {});

Tile formula_tile(const ir::Builder& builder, TileShape shape, StorageType dtype,
                  TileData::Formula formula, Location at);
/// The formula of one scalar in every element.
Tile repeated(const Number& value, TileShape shape, Location at);

/// The operand as a tile. A literal takes `dtype`.
Tile as_tile(const Holders& holders, const TileOperand& operand, StorageType dtype);

} // namespace kiln::detail

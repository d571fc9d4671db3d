// An accumulator's registers, and the instructions that multiply into them.
#pragma once

#include "frontend/src/tile/tile_data.hpp"

#include <kiln/frontend/accumulator.hpp>
#include <kiln/frontend/tile_sum.hpp>

namespace kiln::detail {

/// The team is a grid of planes or of warpgroups, each of which holds a part as a TileSum does.
struct SumRegisters {
  /// Their values are not set.
  SumRegisters(const Holders& holders, StorageType own_dtype, TileShape extents, DotOptions given);

  StorageType dtype;
  TileShape shape;
  DotOptions options;
  UnitGroups teams;
  Location at;
  TileTeam holder = TileTeam::Plane;
  /// A holder's place in that grid.
  Digit down{};
  Digit across{};
  /// The extents of each holder's part, with any padding.
  int rows_each = 0;
  int columns_each = 0;
  /// Without tensor cores, a lone accumulator's elements lie as suits its factors.
  std::optional<TileLayout> plain_layout{};
  /// Each has a vector for each block of its 16 rows in this plane.
  std::vector<Local<Number>> bands{};

  /// The fragments of the last product's last slice along k, a's and then b's, which are not yet in
  /// the sum. Their `mma`s hide the next product's first reads. They start as zeros.
  std::vector<Local<Number>> waiting{};
  /// How many blocks were open when it was made.
  std::size_t depth = 0;

  [[nodiscard]] TileLayout layout() const;
  /// The unit's elements, row by row. Both complete every product first.
  [[nodiscard]] std::vector<Number> elements(const Holders& holders) const;
  void assign(const Holders& holders, const std::vector<Number>& elements) const;
};

/// Whether a product replaces what the registers hold.
enum class SumUpdate : std::uint8_t { Overwrite, Add };

/// Starts a product of factors whose shapes and dtypes have been checked. The context knows of it
/// if it is still in flight.
void multiply(const Holders& holders, const SumRegisters& sum, const Factor& a, const Factor& b,
              SumUpdate update);

} // namespace kiln::detail

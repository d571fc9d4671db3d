// The team that holds the current block's tiles, and where one unit's elements lie.
#pragma once

#include "frontend/src/tile/context.hpp"
#include "frontend/src/tile/layout.hpp"

namespace kiln::detail {

/// It lives for one operation, and meanwhile gives all that is appended that operation's line.
class Holders {
public:
  /// Throws unless the team is whole planes.
  Holders(const ir::Builder& builder, Location line);

  TileContext& context;
  Scope& s;
  const UnitGroups teams;
  const Location at;

  [[nodiscard]] Int constant(std::int64_t index) const { return s.constant(index, index_type); }
  /// The unit's position in its team, and the team's among the others.
  [[nodiscard]] Int member() const { return digit({teams.size, 1}); }
  [[nodiscard]] Int team_pos() const { return digit({teams.count, teams.size}); }
  /// This unit's value of a digit that counts units.
  [[nodiscard]] Int digit(Digit of) const;
  /// The number that these digits make, with the first as the least significant.
  [[nodiscard]] Int number(std::span<const Digit> digits) const;
  /// Whether the unit is the first of those that agree in these digits.
  [[nodiscard]] Bool is_first_copy(std::span<const Digit> digits) const;

  /// The coordinate in one of the unit's registers, and whether that is no padding.
  [[nodiscard]] Int coordinate(const AxisLayout& axis, int position) const;
  [[nodiscard]] Bool is_element(const AxisLayout& axis, int position) const;
  /// The coordinate, or for padding that of some element. A run of `lanes` fits from there.
  [[nodiscard]] Int clamped(const AxisLayout& axis, int position, int lanes = 1) const;

  /// Waits for the whole team.
  void barrier() const;

  /// Notes a tile for the choice of units. Throws if a unit has too few registers for it.
  void admit(const TileLayout& layout, StorageType dtype) const;

private:
  [[nodiscard]] Int start_of(const AxisLayout& axis) const;

  Attribution attribution_;
};

/// Calls `visit(row, column)` with the two register positions of each run, in the order of a tile's
/// runs.
template <class Visit> void walk_runs(const TileLayout& layout, const Visit& visit) {
  for (int row = 0; row < layout.rows.registers(); ++row) {
    for (int column = 0; column < layout.columns.registers(); column += layout.columns.run()) {
      visit(row, column);
    }
  }
}

} // namespace kiln::detail

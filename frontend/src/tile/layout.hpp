// Which unit holds each element of a tile, and in which register. Pure host code.
#pragma once

#include <kiln/frontend/tile.hpp>

#include <array>
#include <vector>

namespace kiln::detail {

/// One mixed-radix digit of a coordinate. It counts registers of one unit, or units of a team.
struct Digit {
  int size = 1;
  /// The distance in the team between the units of two neighbouring values. 0 is for registers.
  int pitch = 0;

  [[nodiscard]] bool is_register() const { return pitch == 0; }
  /// Whether it tells the units of one plane apart.
  [[nodiscard]] bool is_within_plane() const { return pitch > 0 && pitch < 32; }
  friend bool operator==(const Digit&, const Digit&) = default;
};

/// How the coordinates along one axis are spread. The digits may count past the extent, and those
/// places are padding.
class AxisLayout {
public:
  /// `digits` start with the least significant. An axis of one element has none.
  AxisLayout(int extent, const std::vector<Digit>& digits);

  [[nodiscard]] int extent() const { return extent_; }
  [[nodiscard]] const std::vector<Digit>& digits() const { return digits_; }
  [[nodiscard]] bool is_padded() const;
  /// The coordinates that one unit holds.
  [[nodiscard]] int registers() const;
  /// What a register adds to the unit's first coordinate.
  [[nodiscard]] int offset_of(int position) const;
  /// The greatest first coordinate of any unit.
  [[nodiscard]] int last_start() const;
  /// How many neighbours a unit holds as one vector, if this is the last axis. It is a power of
  /// two, and no such run is part padding.
  [[nodiscard]] int run() const;

  friend bool operator==(const AxisLayout&, const AxisLayout&) = default;

private:
  int extent_;
  /// Neighbours that could be one digit are merged, so equal layouts have equal lists.
  std::vector<Digit> digits_;
};

/// Units that differ only in what no digit counts hold copies of the same elements.
struct TileLayout {
  AxisLayout rows;
  AxisLayout columns;

  /// The layout of a load. Its columns depend only on their number and the team's size, so that
  /// rows and matrices of one width agree, whatever their dtypes.
  static TileLayout coalesced(TileShape shape, int units);

  [[nodiscard]] TileLayout transposed() const { return {columns, rows}; }
  /// The layout of an operand of this shape that broadcasts to this one with no exchange.
  [[nodiscard]] TileLayout of_operand(TileShape shape) const;
  /// The vectors of one row in each unit.
  [[nodiscard]] int runs_in_row() const { return columns.registers() / columns.run(); }
  /// The digits of both axes that count units.
  [[nodiscard]] std::vector<Digit> unit_digits() const;
  /// Whether it is made of the blocks that the tensor cores add to, with no padding.
  [[nodiscard]] bool has_whole_sum_blocks() const;

  friend bool operator==(const TileLayout&, const TileLayout&) = default;
};

/// The least significant digits of a sum's rows and columns, as the tensor cores fix them.
inline constexpr std::array sum_row_digits{Digit{8, 4}, Digit{2}};
inline constexpr std::array sum_column_digits{Digit{2}, Digit{4, 1}};

/// The least divisor of `count` that is at least `wanted`, or else `count`.
int divisor_from(int count, int wanted);

} // namespace kiln::detail

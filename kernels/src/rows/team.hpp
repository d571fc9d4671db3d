// In a kernel: a unit's place among those that share its row, and the shuffles between them.
#pragma once

#include "kernels/src/rows/tiling.hpp"

#include <kiln/frontend/language.hpp>

namespace kiln::detail::rows {

/// A team's members are `width` units apart. So a plane may hold several teams, and a team may have
/// members in several planes. Those in one plane are a squad, and each has a seat in it.
struct Team {
  Team(const Scope& s, const Tiling& shape)
      : tiling(shape), per_cube(static_cast<int>(s.cube_dim().x) / shape.units),
        seats(std::min(shape.units, s.plane_size() / shape.width)), squads(shape.units / seats),
        pos(per_cube == 1 ? s.constant(0, index_type)
                          : quotient(s.unit_pos(Axis::X), shape.units * shape.width) * shape.width +
                                modulo(s.unit_pos(Axis::X), shape.width)),
        member(modulo(quotient(s.unit_pos(Axis::X), shape.width), shape.units)),
        seat(modulo(member, seats)), squad(quotient(member, seats)),
        first_seat_(s.unit_pos_in_plane() - seat * shape.width) {}

  /// The `x` of the member in that seat of this squad.
  [[nodiscard]] Number from_seat(const Number& x, int other) const {
    return seats == 1 ? x : plane_shuffle(x, first_seat_ + other * tiling.width);
  }
  /// The `x` of the member whose seat is this one's xor `mask`.
  [[nodiscard]] Number from_partner(const Number& x, int mask) const {
    return plane_shuffle_xor(x, mask * tiling.width);
  }
  /// The `x` of the member `distance` seats earlier, or `otherwise` if there is none.
  [[nodiscard]] Number from_earlier(const Number& x, int distance, const Number& otherwise) const {
    return distance >= seats
               ? otherwise
               : select(seat >= distance, plane_shuffle_up(x, distance * tiling.width), otherwise);
  }
  /// The sum of `x` over the squad, with the same bits in each member.
  [[nodiscard]] Number squad_sum(const Number& x) const {
    Var sum = x;
    for (int mask = 1; mask < seats; mask *= 2) {
      sum += from_partner(sum, mask);
    }
    return sum;
  }

  Tiling tiling;
  /// The teams of a cube.
  int per_cube;
  /// Of a squad.
  int seats;
  /// Of a team.
  int squads;
  /// The team's position in its cube.
  Int pos;
  /// The unit's position in its team, which is `squad * seats + seat`.
  Int member;
  Int seat;
  Int squad;

private:
  Int first_seat_;
};

} // namespace kiln::detail::rows

// Each digit is reduced modulo its size, so that the passes know every coordinate's range.
#include "frontend/src/tile/holders.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/ops/geometry.hpp"

#include <kiln/frontend/barriers.hpp>
#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/divisor.hpp>

namespace kiln {
namespace detail {
namespace {

/// One tile may take this many of a unit's registers. The rest are for addresses and other values.
constexpr int most_tile_registers = 208;
constexpr int spare_registers = 16;

} // namespace

Holders::Holders(const ir::Builder& builder, Location line)
    : context(TileContext::of(builder, line)), s(context.scope()),
      teams(context.expansion().teams()), at(line), attribution_(builder, line) {
  if (teams.size % plane_units != 0) {
    fail(ErrorKind::InvalidKernel, at,
         "tiles need whole planes, and this cube has {} units; launch with Grid(cubes), or with a "
         "multiple of {} units",
         teams.size, plane_units);
  }
}

Int Holders::digit(Digit of) const {
  if (of.size == 1) {
    return constant(0);
  }
  const bool counts_warpgroups = of.pitch % warpgroup_units == 0 && teams.first == 0;
  const Int rest = counts_warpgroups ? quotient(context.warpgroup(), of.pitch / warpgroup_units)
                                     : quotient(cast(s.unit_pos(), u32) - teams.first, of.pitch);
  return cast(modulo(rest, of.size), index_type);
}

Int Holders::number(std::span<const Digit> digits) const {
  return digits.empty() ? constant(0)
                        : digit(digits.front()) + (number(digits.subspan(1)) * digits.front().size);
}

Bool Holders::is_first_copy(std::span<const Digit> digits) const {
  std::vector<Int> sums{constant(0)};
  int different = 1;
  for (const Digit each : digits) {
    sums.push_back(sums.back() + (digit(each) * each.pitch));
    different *= each.size;
  }
  return different == teams.size ? s.constant(true, boolean) : member() == sums.back();
}

Int Holders::start_of(const AxisLayout& axis) const {
  std::vector<Int> sums{constant(0)};
  for (int weight = 1; const Digit each : axis.digits()) {
    if (!each.is_register()) {
      sums.push_back(sums.back() + (digit(each) * weight));
    }
    weight *= each.size;
  }
  return sums.back();
}

Int Holders::coordinate(const AxisLayout& axis, int position) const {
  return start_of(axis) + axis.offset_of(position);
}

Bool Holders::is_element(const AxisLayout& axis, int position) const {
  const int room = axis.extent() - axis.offset_of(position);
  return room > axis.last_start() || room <= 0 ? s.constant(room > 0, boolean)
                                               : start_of(axis) < room;
}

Int Holders::clamped(const AxisLayout& axis, int position, int lanes) const {
  const Int own = coordinate(axis, position);
  const bool is_inside = axis.offset_of(position) + axis.last_start() < axis.extent();
  return is_inside ? own : min(own, axis.extent() - lanes);
}

void Holders::barrier() const {
  if (teams.size == s.cube_dim().count()) {
    s.barrier();
  } else if (teams.size == plane_units) {
    s.plane_barrier();
  } else {
    named_barrier(s, context.barrier_numbers(teams, teams.count, at) + team_pos(), teams.size);
  }
}

void Holders::admit(const TileLayout& layout, StorageType dtype) const {
  const std::int64_t elements = std::int64_t{layout.rows.extent()} * layout.columns.extent();
  const std::int64_t held = std::int64_t{layout.rows.registers()} * layout.columns.registers();
  // Narrower elements are unpacked for most arithmetic.
  const std::int64_t needed = held * (dtype != index_type && size_of(dtype) > 4 ? 2 : 1);
  const bool is_in_role = std::int64_t{teams.size} * teams.count < s.cube_dim().count();
  const int room =
      is_in_role ? most_tile_registers
                 : std::min(starting_registers(context.expansion().header()) - spare_registers,
                            most_tile_registers);
  if (needed > room) {
    fail(ErrorKind::InvalidKernel, at,
         "a tile of {}x{} {} takes {} registers in each of {} units, and there is room for {}; "
         "loop over smaller tiles{}",
         layout.rows.extent(), layout.columns.extent(), name_of(dtype), needed, teams.size, room,
         context.settings().may_choose_units ? "" : ", or give the team more units");
  }
  TileSurvey& survey = context.survey();
  survey.largest_tile = std::max(survey.largest_tile, elements * teams.count);
}

} // namespace detail

void with_team(const Team& team, const std::function<void()>& body, Location at) {
  const Scope& s = team.scope();
  static_cast<void>(detail::TileContext::of(s.builder(), at));
  if (team.size() % detail::plane_units != 0 || team.in_plane().size() != detail::plane_units) {
    fail(ErrorKind::InvalidKernel, at,
         "a team that holds tiles is whole planes; give it a multiple of {} units, at a pitch of 1",
         detail::plane_units);
  }
  if (const int outer = detail::Expansion::of(s.builder()).teams().size; outer % team.size() != 0) {
    fail(ErrorKind::InvalidKernel, at,
         "teams of {} units do not divide the team of {} that runs this; use smaller ones",
         team.size(), outer);
  }
  const detail::TeamScope scope(s.builder(), {.size = team.size(), .count = team.per_cube()});
  body();
}

} // namespace kiln

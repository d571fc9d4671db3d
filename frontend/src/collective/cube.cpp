// Each plane reduces or scans its own units, and the planes' totals meet in shared memory.
#include "frontend/src/collective/combining.hpp"
#include "ir/src/function/expansion.hpp"

#include <kiln/frontend/cube.hpp>
#include <kiln/frontend/math.hpp>
#include <kiln/frontend/plane.hpp>

namespace kiln::detail {
namespace {

/// Up to this many planes, each unit combines all the totals sooner than shuffles could.
constexpr int few_planes = 4;

int plane_count(const Scope& s) {
  return static_cast<int>((s.cube_dim().count() - 1) / s.plane_size()) + 1;
}

/// Puts the total of the planes before this one in front of `within`. `scanned` is the plane's
/// inclusive scan.
Fields add_earlier_planes(const Fields& scanned, const Fields& within, const Combine& combine,
                          Location at) {
  const Scope s(scanned.front().builder());
  const int planes = plane_count(s);
  if (planes == 1) {
    return within;
  }
  // With two arrays, each barrier also keeps a loop's next round from overwriting the other.
  const SharedFields totals(s, scanned, planes, "plane_totals");
  const SharedFields prefixes(s, scanned, planes, "plane_prefixes");
  const Int plane = s.plane_pos();
  const Int unit = s.unit_pos_in_plane();
  s.if_(unit == last_in_plane(s), [&] { totals.write(plane, scanned); });
  s.barrier();
  s.if_(plane == 0, [&] {
    const Fields prefix = scan_first_units(totals.read(min(unit, planes - 1)), planes, combine, at);
    s.if_(unit < planes, [&] { prefixes.write(unit, prefix); });
  });
  s.barrier();
  const Fields earlier = prefixes.read(max(plane - 1, 0));
  return combined_where(plane > 0, combine, earlier, within, at);
}

/// From the total of each plane, that of the cube.
Fields reduce_planes(Fields total, const Combine& combine, Location at) {
  const Scope s(total.front().builder());
  const Attribution attribution(s.builder(), at);
  const int planes = plane_count(s);
  if (planes == 1) {
    return total;
  }
  const SharedFields totals(s, total, planes, "plane_totals");
  s.if_(s.unit_pos_in_plane() == 0, [&] { totals.write(s.plane_pos(), total); });
  s.barrier();
  if (planes > few_planes && std::has_single_bit(static_cast<unsigned>(planes)) &&
      !has_short_plane(s)) {
    total = reduce_groups(totals.read(s.unit_pos() % planes), planes, combine, at);
  } else {
    total = combine_entries(totals, s.constant(0, index_type), planes, 1, combine, at);
  }
  s.barrier(); // A loop's next round overwrites the totals.
  return total;
}

} // namespace

ir::Value expand_cube_fold(Op op, const ir::Value& x, Location at) {
  return reduce_planes({expand_plane_fold(op, x, at)}, combine_with(op, at), at).front();
}

ir::Value expand_cube_inclusive_sum(const ir::Value& x, Location at) {
  return expand_cube_inclusive_scan({x}, combine_with(Op::Add, at), at).front();
}

ir::Value expand_cube_exclusive_sum(const ir::Value& x, Location at) {
  const ir::Value zero = Term(0, at).expand(x.builder(), x.type().dtype);
  return expand_cube_exclusive_scan({x}, {zero}, combine_with(Op::Add, at), at).front();
}

Fields expand_cube_reduce(const Fields& x, const Combine& combine, Location at) {
  return reduce_planes(expand_plane_reduce(x, combine, at), combine, at);
}

Fields expand_cube_inclusive_scan(const Fields& x, const Combine& combine, Location at) {
  const Attribution attribution(x.front().builder(), at);
  const Fields scanned = expand_plane_inclusive_scan(x, combine, at);
  return add_earlier_planes(scanned, scanned, combine, at);
}

Fields expand_cube_exclusive_scan(const Fields& x, const Fields& identity, const Combine& combine,
                                  Location at) {
  const Attribution attribution(x.front().builder(), at);
  const Fields scanned = expand_plane_inclusive_scan(x, combine, at);
  return add_earlier_planes(scanned, shift_scan(scanned, identity, at), combine, at);
}

} // namespace kiln::detail

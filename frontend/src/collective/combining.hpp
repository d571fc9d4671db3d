// What the reductions and scans of planes, cubes and teams share.
#pragma once

#include <kiln/frontend/team.hpp>

namespace kiln::detail {

/// One elementwise operation, for values of one field.
Combine combine_with(ir::Op op, Location at);

/// `combine(earlier, later)`. What it appends keeps its own lines. Throws if it changes a type.
Fields combined(const Combine& combine, const Fields& earlier, const Fields& later, Location at);

/// `combine(earlier, later)` where the condition holds, and `later` elsewhere. Only those units run
/// `combine`, so it never sees a pair that is no part of the result, on which it might overflow.
Fields combined_where(const Bool& condition, const Combine& combine, const Fields& earlier,
                      const Fields& later, Location at);

/// Joins, as a balanced tree, the `count` entries that are `step` apart from `first`.
Fields combine_entries(const SharedFields& entries, const Int& first, int count, int step,
                       const Combine& combine, Location at);

/// Reduces each aligned group of `size` units, a power of two, in a plane that is not short.
Fields reduce_groups(Fields x, int size, const Combine& combine, Location at);

/// Scans the first `size` units of each plane.
Fields scan_first_units(Fields x, int size, const Combine& combine, Location at);

/// Turns a plane's inclusive scan into the exclusive one.
Fields shift_scan(const Fields& inclusive, const Fields& identity, Location at);

/// Whether the cube's last plane is short.
inline bool has_short_plane(const Scope& s) { return s.cube_dim().count() % s.plane_size() != 0; }

/// The position in its plane of the plane's last unit.
Int last_in_plane(const Scope& s);

} // namespace kiln::detail

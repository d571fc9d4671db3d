// The sizes at which an operation is planned to list its menu.
//
// A heuristic picks its kernel from a problem's size class: the power of two above a row's length,
// the alignment of the rows, and whether there are few of them. These sizes meet every class.
#pragma once

#include <kiln/runtime/dims.hpp>

namespace kiln::detail {

/// The shapes of contiguous tensors for an operation along an axis, which has other axes before
/// it, after it, both or neither. A shape has one axis for each of those groups.
std::vector<Dims> menu_shapes(bool has_outer_axes, bool has_inner_axes);

/// The first and the last extent of a map's result with so many axes. The others are 2.
std::vector<std::pair<std::int64_t, std::int64_t>> menu_extents(int rank);

} // namespace kiln::detail

// What the copies through both kinds of map have in common.
#pragma once

#include <kiln/frontend/barriers.hpp>

#include <span>

namespace kiln::detail {

/// Appends a `tma_load` that counts on `done`, or a store or an addition without it. `position` is
/// the coordinates and then any taps, and `cubes` is null unless it multicasts.
void append_tma_copy(ir::Op op, const ir::Value& map, const Element& place,
                     std::span<const Operand<Kind::Int>> position, const Mbarrier* done,
                     const Term* cubes, CacheHint hint);

} // namespace kiln::detail

// How long a routine with TMA takes, so that a planner can compare tiles.
#pragma once

#include "kernels/src/matmul/planning.hpp"

namespace kiln::detail::matmul {

/// For a product of these extents, in cycles from one kernel's start to the next one's.
double modelled_cycles(const Planning& planning, const BoxFeeds& feeds, const Extents& extents,
                       const Tiling& tiling, std::int64_t splits);

} // namespace kiln::detail::matmul

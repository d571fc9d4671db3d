// Holds a user's function to working lane by lane. Otherwise its results would depend on which
// elements a plan puts in one vector, or gives to one unit.
#pragma once

#include "frontend/src/probe.hpp"

#include <kiln/kernels/elementwise.hpp>

namespace kiln::detail {

/// Throws unless each lane of each result is the same function of that lane of the operands.
/// `fingerprint` is that of a probe on vectors of `lanes`, and `kernel` is a name for errors.
void check_lane_by_lane(const Elementwise& function, std::span<const StorageType> dtypes, int lanes,
                        const Fingerprint& fingerprint, const Target& target,
                        std::string_view kernel);

} // namespace kiln::detail

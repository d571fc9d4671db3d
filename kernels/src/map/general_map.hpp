// The general plan of maps: the usual kernels, for dense vectors, for a few ranks, and for tiles.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/map/map_kernels.hpp"

namespace kiln::detail {

/// `function` gives the map's function for vectors of some size.
void launch_general_map(const Stream& stream, const MapKernels& kernels,
                        const BroadcastLayout& layout,
                        const std::function<KeyedFunction(int lanes)>& function, Forms forms);

} // namespace kiln::detail

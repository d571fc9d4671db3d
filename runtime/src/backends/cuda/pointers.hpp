// What the driver knows of an address that the host program gives.
#pragma once

#include "runtime/src/backends/cuda/gpu.hpp"

namespace kiln::detail::cuda {

/// Throws unless both ends are this GPU's own memory, managed memory or pinned host memory.
void require_reachable(Gpu& gpu, Region memory);

/// Whether it all lies in one piece of pinned host memory.
bool is_pinned(Gpu& gpu, std::span<const std::byte> bytes);

} // namespace kiln::detail::cuda

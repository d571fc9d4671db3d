// What the driver knows of an address that the host program gives.
#pragma once

#include "runtime/src/backends/cuda/gpu.hpp"

namespace kiln::detail::cuda {

/// Whether it all lies in one allocation on this GPU, which is the usual case. It takes one call of
/// the driver, and needs no context.
bool is_device_allocation(Gpu& gpu, Region memory);

/// Throws unless both ends are this GPU's own memory, managed memory or pinned host memory.
void require_reachable(Gpu& gpu, Region memory);

/// Whether it all lies in one piece of pinned host memory.
bool is_pinned(Gpu& gpu, std::span<const std::byte> bytes);

} // namespace kiln::detail::cuda

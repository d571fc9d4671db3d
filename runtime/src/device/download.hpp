// Brings any view of a device's memory to the host.
#pragma once

#include "runtime/src/device/backend.hpp"

namespace kiln::detail {

/// Waits for the queue, and writes the elements in row-major order. There is at least one. The
/// memory that it takes is in proportion to their number, however far apart they lie.
void download_view(Queue& queue, const Tensor& view, std::span<std::byte> bytes);

} // namespace kiln::detail

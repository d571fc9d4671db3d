// The GPU, through the CUDA driver. It shares the primary context with the host program.
#pragma once

#include "runtime/src/device/backend.hpp"

#include <kiln/runtime/allocator.hpp>

namespace kiln::detail::cuda {

/// 0 without a driver that Kiln can use, or without a GPU.
int device_count();

/// The ordinal of the first GPU that Kiln can use, if there is one. It warns once of each GPU or
/// driver that it passes over.
std::optional<int> first_usable();

std::shared_ptr<Backend> open(int ordinal, std::shared_ptr<Allocator> allocator);

} // namespace kiln::detail::cuda

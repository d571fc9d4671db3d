// The GPU, through the CUDA driver. It shares the primary context with the host program.
#pragma once

#include "runtime/src/backend.hpp"

#include <kiln/runtime/allocator.hpp>

namespace kiln::detail::cuda {

/// 0 without a driver or a GPU. Also 0, with a warning, if the driver cannot start.
int device_count();

std::shared_ptr<Backend> open(int ordinal, std::shared_ptr<Allocator> allocator);

} // namespace kiln::detail::cuda

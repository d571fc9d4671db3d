// A CUDA stream, with its memory, events and graphs.
#pragma once

#include "runtime/src/backends/cuda/memory.hpp"
#include "runtime/src/device/backend.hpp"

namespace kiln::detail::cuda {

/// On the host program's stream if one is given, else on a new one.
std::shared_ptr<Queue> make_queue(std::shared_ptr<Backend> backend, Memory& memory,
                                  std::optional<CUstream> lent);

} // namespace kiln::detail::cuda

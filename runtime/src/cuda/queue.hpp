// A CUDA stream, with its memory, events and graphs.
#pragma once

#include "runtime/src/backend.hpp"
#include "runtime/src/cuda/gpu.hpp"

namespace kiln::detail::cuda {

/// A loaded kernel. Its library is never unloaded, since a host's graph may hold it.
struct LoadedKernel final : Executable {
  CUkernel handle = nullptr;
  Dim3 units;
  unsigned shared_bytes = 0;
  /// If it has checks.
  FaultChannel faults{};
};

std::shared_ptr<Queue> make_queue(std::shared_ptr<Backend> backend, Gpu& gpu);

} // namespace kiln::detail::cuda

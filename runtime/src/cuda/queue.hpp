// A CUDA stream, with its memory, events and graphs.
#pragma once

#include "runtime/src/backend.hpp"
#include "runtime/src/cuda/memory.hpp"

namespace kiln::detail::cuda {

/// A loaded kernel. Its library is never unloaded, since a host's graph may hold it.
struct LoadedKernel final : Executable {
  CUkernel handle = nullptr;
  Dim3 units;
  unsigned shared_bytes = 0;
  /// Whether it may start before the previous kernel of its stream has ended.
  bool starts_early = false;
  /// If it has checks.
  FaultChannel faults{};
};

/// On the host program's stream if one is given, else on a new one.
std::shared_ptr<Queue> make_queue(std::shared_ptr<Backend> backend, Memory& memory,
                                  std::optional<CUstream> lent);

} // namespace kiln::detail::cuda

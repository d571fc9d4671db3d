// Lets a host program supply a device's memory from its own pool.
#pragma once

#include <kiln/ir/export.hpp>

#include <cstddef>

namespace kiln {

/// Memory in stream order, as from `cuMemAllocAsync`. `stream` is a `CUstream` that is not being
/// captured, or null on `cpu` and `sim`, which take host memory. Kiln calls both functions from any
/// thread, with the GPU's context current. They must not call Kiln, nor keep the stream.
class KILN_API Allocator {
public:
  /// Every allocation starts on a multiple of this.
  static constexpr std::size_t alignment = 256;

  virtual ~Allocator() = default;

  /// Memory that work queued on `stream` from now on may use, or null if there is none.
  virtual void* allocate(std::size_t bytes, void* stream) = 0;
  /// The memory is free once the work queued on `stream` so far is done. That need not be the
  /// stream that it was allocated on.
  virtual void deallocate(void* memory, std::size_t bytes, void* stream) noexcept = 0;
};

} // namespace kiln

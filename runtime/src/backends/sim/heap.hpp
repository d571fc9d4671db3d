// The simulator's global memory, which is the host's.
#pragma once

#include "runtime/src/backends/sim/written.hpp"
#include "runtime/src/device/backend.hpp"

#include <kiln/runtime/allocator.hpp>

#include <map>

namespace kiln::detail::sim {

/// Allocations, and what has been written to each. All its functions are thread-safe.
class Heap {
public:
  /// With no allocator, it uses the C++ heap.
  explicit Heap(std::shared_ptr<Allocator> allocator) : allocator_(std::move(allocator)) {}

  /// 0 if the C++ heap has no such memory.
  Address allocate(std::size_t bytes, Contents contents);
  void release(Region memory) noexcept;

  /// The record of written bytes for the allocation that holds the address, which lives as long as
  /// the allocation. The host program's memory counts as written.
  Written& written_at(Address address);

private:
  std::shared_ptr<Allocator> allocator_;
  /// This mutex delays a fork, so the allocator is called without it.
  Mutex mutex_;
  std::map<Address, Written> allocations_;
  Written foreign_{{}};
};

} // namespace kiln::detail::sim

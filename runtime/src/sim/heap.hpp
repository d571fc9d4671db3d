// The simulator's global memory, which is the host's.
#pragma once

#include "runtime/src/backend.hpp"
#include "runtime/src/sim/written.hpp"

#include <map>
#include <mutex>

namespace kiln::detail::sim {

inline std::byte* host_pointer(Address address) {
  return reinterpret_cast<std::byte*>(address); // NOLINT(performance-no-int-to-ptr)
}

/// Allocations, and what has been written to each. All its functions are thread-safe.
class Heap {
public:
  /// 0 if the host has no such memory.
  Address allocate(std::size_t bytes, Contents contents);
  void release(Address address) noexcept;

  /// Of the allocation that holds the address. It lives as long as that.
  Written& written_at(Address address);

private:
  std::mutex mutex_;
  std::map<Address, Written> allocations_;
};

} // namespace kiln::detail::sim

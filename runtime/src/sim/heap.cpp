// Allocates with a GPU's alignment, so that sectors fall where they would.
#include "runtime/src/sim/heap.hpp"

#include <cstring>
#include <new>

namespace kiln::detail::sim {
namespace {

constexpr std::align_val_t allocation_alignment{256};

/// Fills memory that nothing has written, so that a download of it stands out.
constexpr int unset_byte = 0xcd;

} // namespace

Address Heap::allocate(std::size_t bytes, Contents contents) {
  void* memory = operator new(bytes, allocation_alignment, std::nothrow);
  if (memory == nullptr) {
    return 0;
  }
  std::memset(memory, contents == Contents::Zeros ? 0 : unset_byte, bytes);
  const auto address = reinterpret_cast<Address>(memory);
  const std::span all(host_pointer(address), bytes);
  Written written(all);
  if (contents == Contents::Zeros) {
    written.add(all);
  }
  const std::scoped_lock lock(mutex_);
  allocations_.emplace(address, std::move(written));
  return address;
}

void Heap::release(Address address) noexcept {
  const std::scoped_lock lock(mutex_);
  allocations_.erase(address);
  operator delete(host_pointer(address), allocation_alignment);
}

Written& Heap::written_at(Address address) {
  const std::scoped_lock lock(mutex_);
  return std::prev(allocations_.upper_bound(address))->second;
}

} // namespace kiln::detail::sim

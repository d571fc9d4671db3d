// Allocates with a GPU's alignment, so that sectors fall where they would.
#include "runtime/src/backends/sim/heap.hpp"

#include "runtime/src/memory/host_allocator.hpp"

#include <cstring>
#include <new>

namespace kiln::detail::sim {
namespace {

constexpr std::align_val_t allocation_alignment{Allocator::alignment};

/// Fills memory that nothing has written, so that a download of it stands out.
constexpr int unset_byte = 0xcd;

} // namespace

Address Heap::allocate(std::size_t bytes, Contents contents) {
  void* memory = allocator_ ? pointer_to(allocate_from(*allocator_, bytes, nullptr))
                            : operator new(bytes, allocation_alignment, std::nothrow);
  if (memory == nullptr) {
    return 0;
  }
  std::memset(memory, contents == Contents::Zeros ? 0 : unset_byte, bytes);
  const auto address = reinterpret_cast<Address>(memory);
  const std::span all(pointer_to(address), bytes);
  Written written(all);
  if (contents == Contents::Zeros) {
    written.add(all);
  }
  const std::scoped_lock lock(mutex_);
  allocations_.emplace(address, std::move(written));
  return address;
}

void Heap::release(Region memory) noexcept {
  {
    const std::scoped_lock lock(mutex_);
    allocations_.erase(memory.address);
  }
  if (allocator_) {
    allocator_->deallocate(pointer_to(memory.address), memory.bytes, nullptr);
  } else {
    operator delete(pointer_to(memory.address), allocation_alignment);
  }
}

Written& Heap::written_at(Address address) {
  const std::scoped_lock lock(mutex_);
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) {
    return foreign_;
  }
  auto& [start, written] = *std::prev(after);
  return address - start < written.memory().size() ? written : foreign_;
}

} // namespace kiln::detail::sim

// Takes memory from the host program's Allocator or from the host, and says why if there is none.
#pragma once

#include "ir/src/fail.hpp"
#include "runtime/src/memory/memory_queue.hpp"

#include <kiln/runtime/allocator.hpp>

#include <unistd.h>

namespace kiln::detail {

inline Address allocate_from(Allocator& allocator, std::size_t bytes, void* stream) {
  void* const memory = allocator.allocate(bytes, stream);
  if (memory == nullptr) {
    fail(ErrorKind::OutOfMemory,
         "cannot allocate {} bytes, as the device's Allocator has none; free some tensors, or use "
         "smaller ones",
         bytes);
  }
  const auto address = reinterpret_cast<Address>(memory);
  if (address % Allocator::alignment != 0) {
    allocator.deallocate(memory, bytes, stream);
    fail(ErrorKind::InvalidArgument,
         "the device's Allocator gave the address {:#x}; it must give multiples of {}", address,
         Allocator::alignment);
  }
  return address;
}

/// What `allocate` gives, which is 0 if it fails. The queue's ledger has counted the bytes already.
template <class Allocate>
Address allocate_on_host(const MemoryQueue& queue, std::size_t bytes, const Allocate& allocate) {
  // The system would grant more than it has, and then kill the process for touching it.
  static const auto capacity =
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const std::size_t in_use = queue.ledger().in_use() - bytes;
  const Address address = in_use + bytes > capacity ? 0 : allocate();
  if (address == 0) {
    fail(ErrorKind::OutOfMemory,
         "cannot allocate {} bytes on {}, which holds {} of the host's {}; free some tensors, or "
         "use smaller ones",
         bytes, queue.ledger().device(), in_use, capacity);
  }
  return address;
}

} // namespace kiln::detail

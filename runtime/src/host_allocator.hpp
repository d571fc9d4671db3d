// Takes memory from the host program's Allocator, and holds it to its contract.
#pragma once

#include "ir/src/fail.hpp"
#include "runtime/src/backend.hpp"

#include <kiln/runtime/allocator.hpp>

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

} // namespace kiln::detail

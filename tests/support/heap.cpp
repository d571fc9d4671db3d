// Replaces the global allocation functions.
#include "tests/support/heap.hpp"

#include <cstdlib>
#include <new>

namespace {

thread_local kiln::test::HeapUse of_this_thread;

} // namespace

kiln::test::HeapUse kiln::test::heap_use() { return of_this_thread; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++of_this_thread.made;
  return std::malloc(bytes == 0 ? 1 : bytes);
}

void* operator new(std::size_t bytes) {
  void* memory = operator new(bytes, std::nothrow);
  return memory != nullptr ? memory : throw std::bad_alloc();
}

void operator delete(void* memory) noexcept {
  of_this_thread.freed += memory != nullptr ? 1 : 0;
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*bytes*/) noexcept { operator delete(memory); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

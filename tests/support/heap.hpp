// Counts what the whole program, the library included, takes from the heap.
#pragma once

namespace kiln::test {

struct HeapUse {
  int made = 0;
  int freed = 0;

  [[nodiscard]] int held() const { return made - freed; }
};

/// This thread's allocations so far.
HeapUse heap_use();

} // namespace kiln::test

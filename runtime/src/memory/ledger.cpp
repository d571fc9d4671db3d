// A request that fails never shows in the count, so it cannot make another thread's fail.
#include "runtime/src/memory/ledger.hpp"

#include "ir/src/fail.hpp"

namespace kiln::detail {

void Ledger::charge(std::size_t bytes) {
  const std::size_t limit = limit_;
  std::size_t before = in_use_;
  do {
    if (bytes > limit || before > limit - bytes) {
      fail(ErrorKind::OutOfMemory,
           "cannot allocate {} bytes on {}, which has {} in use and a limit of {}; free some "
           "tensors, or raise it with set_memory_limit",
           bytes, device_, before, limit);
    }
  } while (!in_use_.compare_exchange_weak(before, before + bytes));
}

bool Ledger::reclaim() {
  bool has_freed = false;
  for (const std::shared_ptr<Reclaimable>& holder : reclaimables_.alive()) {
    has_freed = holder->reclaim() || has_freed;
  }
  return has_freed;
}

} // namespace kiln::detail

// Allocates on one queue, and orders the others that come to use the memory.
#include "runtime/src/memory/storage.hpp"

#include "ir/src/fail.hpp"

#include <llvm/ADT/ScopeExit.h>

#include <algorithm>
#include <utility>

namespace kiln::detail {

Storage::Storage(std::shared_ptr<MemoryQueue> home, std::size_t bytes, Contents contents)
    : home_(std::move(home)), memory_{.bytes = bytes}, is_allocated_(bytes != 0),
      is_scratch_(is_allocated_ && contents == Contents::Zeros) {
  if (!is_allocated_) {
    return;
  }
  home_->collect();
  home_->ledger().charge(bytes);
  auto refund = llvm::make_scope_exit([&] { home_->ledger().refund(bytes); });
  memory_.address = home_->allocate(bytes, contents);
  refund.release();
}

Storage::Storage(std::shared_ptr<MemoryQueue> home, Region memory, std::shared_ptr<void> owner)
    : home_(std::move(home)), memory_(memory), owner_(std::move(owner)) {
  admit();
  note_host_writes(); // Any work may write it through another tensor.
}

void Storage::admit() {
  home_->collect();
  if (memory_.bytes != 0) {
    home_->require_reachable(memory_);
    home_->expose(memory_);
  }
}

Storage::~Storage() {
  if (is_allocated_) {
    home_->ledger().refund(memory_.bytes);
    home_->release(memory_, std::move(borrowers_));
  } else if (owner_.use_count() > 0) { // It may be a deleter with a null pointer.
    home_->hold_until_done(owner_, borrowers_);
  }
}

void Storage::note_write(const MemoryQueue& queue) {
  if (!queue.faults()) {
    return;
  }
  const StreamPosition position = queue.faults()->position();
  if (position != 0 && queue.faults() != home_->faults()) { // Two queues may wrap one stream.
    return note_host_writes();
  }
  StreamPosition last = last_write_.load(std::memory_order_relaxed);
  while (last < position && !last_write_.compare_exchange_weak(last, position)) {
  }
}

void Storage::note_checked_write(const MemoryQueue& queue) {
  if (queue.faults() != home_->faults()) {
    return note_host_writes();
  }
  last_write_.store(queue.faults()->position() + 1, std::memory_order_release);
}

void Storage::lend_to(MemoryQueue& queue) {
  if (is_placeholder()) {
    fail(ErrorKind::InvalidArgument,
         "a placeholder has no memory, and nor has a tensor that was made within a plan or "
         "compile_in_background; use it only for planning, or on the stream that made it");
  }
  if (&queue.ledger() != &home_->ledger()) {
    fail(ErrorKind::InvalidArgument,
         "a tensor of one device ({}) cannot be used on another ({}); download it, and upload it "
         "there",
         home_->ledger().device(), queue.ledger().device());
  }
  const std::shared_ptr<MemoryQueue> borrower = queue.shared_from_this();
  const std::scoped_lock lock(mutex_);
  if (std::ranges::find(borrowers_, borrower) != borrowers_.end()) {
    return;
  }
  if (queue.is_capturing()) {
    return lend_to_capture(queue);
  }
  // Until the home queue reaches the allocation, the memory may still be another tensor's.
  const std::shared_ptr<Marker> end = home_->mark();
  queue.wait(*end);
  queue.inherit_faults(*end, last_write());
  Borrowers remaining = borrowers_;
  std::erase_if(remaining, std::mem_fn(&MemoryQueue::is_finished));
  remaining.push_back(borrower);
  const ForkDelay delay;
  borrowers_.swap(remaining);
}

/// The graph keeps the memory alive, which leaves no free to order.
void Storage::lend_to_capture(MemoryQueue& queue) {
  const std::uint64_t capture = queue.capture_id();
  if (capture == 0 || capture != home_->capture_id()) {
    // A graph cannot wait for work outside it, and the host may replay its own without Kiln. So
    // the wait happens now.
    const std::shared_ptr<Marker> end = home_->mark();
    end->await();
    return queue.inherit_faults(*end, last_write());
  }
  if (std::exchange(forks_capture_, capture) != capture) {
    forks_.clear();
  }
  if (std::ranges::find(forks_, &queue) == forks_.end()) {
    queue.follow_in_capture(*home_);
    forks_.push_back(&queue);
  }
}

} // namespace kiln::detail

// Allocates on one queue, and orders the others that come to use the memory.
#include "runtime/src/storage.hpp"

#include "ir/src/fail.hpp"

#include <algorithm>

namespace kiln::detail {

Storage::Storage(std::shared_ptr<Queue> home, std::size_t bytes, Contents contents)
    : home_(std::move(home)), bytes_(bytes),
      address_(bytes == 0 ? 0 : home_->allocate(bytes, contents)) {
  home_->backend().bytes_in_use() += bytes_;
}

Storage::~Storage() {
  home_->backend().bytes_in_use() -= bytes_;
  if (bytes_ != 0) {
    home_->release(address_, std::move(borrowers_));
  }
}

void Storage::lend_to(Queue& queue) {
  if (&queue.backend() != &home_->backend()) {
    fail(ErrorKind::InvalidArgument,
         "a tensor of one device ({}) cannot be used on another ({}); download it, and upload it "
         "there",
         home_->backend().info().name, queue.backend().info().name);
  }
  const std::shared_ptr<Queue> borrower = queue.shared_from_this();
  const std::scoped_lock lock(mutex_);
  if (std::ranges::find(borrowers_, borrower) != borrowers_.end()) {
    return;
  }
  if (queue.is_capturing()) {
    // A graph cannot wait for work outside it, and the host may replay its own without Kiln. So
    // the wait happens now. The graph keeps the memory alive, which leaves no free to order.
    home_->mark()->synchronize();
    return;
  }
  // Until the home queue reaches the allocation, the memory may still be another tensor's.
  queue.wait(*home_->mark());
  std::erase_if(borrowers_, std::mem_fn(&Queue::is_finished));
  borrowers_.push_back(borrower);
}

} // namespace kiln::detail

// One allocation, and the rules that make it safe on several queues.
#pragma once

#include "runtime/src/backend.hpp"

#include <mutex>

namespace kiln::detail {

class Storage {
public:
  Storage(std::shared_ptr<Queue> home, std::size_t bytes, Contents contents);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  [[nodiscard]] Address address() const { return address_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] bool is_from(const Queue& queue) const { return &queue == home_.get(); }

  /// Call before `queue` touches the memory. Throws if it is another device's.
  void prepare_for(Queue& queue) {
    if (!is_from(queue)) {
      lend_to(queue);
    }
  }

private:
  void lend_to(Queue& queue);

  std::shared_ptr<Queue> home_;
  std::size_t bytes_;
  Address address_;
  std::mutex mutex_;
  Borrowers borrowers_;
};

} // namespace kiln::detail

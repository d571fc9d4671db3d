// One piece of memory, and the rules that make it safe on several queues.
#pragma once

#include "runtime/src/memory/memory_queue.hpp"

#include <kiln/runtime/layout.hpp>

#include <array>

namespace kiln::detail {

class Storage {
public:
  /// Allocates.
  Storage(std::shared_ptr<MemoryQueue> home, std::size_t bytes, Contents contents);
  /// Stands for the host program's memory. The owner may be null.
  Storage(std::shared_ptr<MemoryQueue> home, Region memory, std::shared_ptr<void> owner);
  /// Stands for no memory, and no queue can use it.
  explicit Storage(Region addresses) : memory_(addresses) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  [[nodiscard]] Address address() const { return memory_.address; }
  [[nodiscard]] std::size_t bytes() const { return memory_.bytes; }
  [[nodiscard]] AddressRange addresses() const { return {address(), address() + bytes()}; }
  [[nodiscard]] bool is_placeholder() const { return home_ == nullptr; }
  [[nodiscard]] bool is_from(const MemoryQueue& queue) const { return &queue == home_.get(); }

  /// Whether it holds zeros between kernels.
  [[nodiscard]] bool is_scratch() const { return is_scratch_; }

  /// Checks the host program's memory, and takes its contents as they now are.
  void admit();

  /// Call before `queue` touches the memory. Throws if it is another device's.
  void prepare_for(MemoryQueue& queue) {
    if (!is_from(queue)) {
      lend_to(queue);
    }
  }

  /// Call after queueing a kernel that writes the memory. Its first use on another queue then
  /// inherits the faults that the home queue has had so far, or all if `queue` is not that one.
  void note_write(const MemoryQueue& queue);
  /// The same from within `StreamFaults::with_slot`, whose lock spares it an atomic operation.
  void note_checked_write(const MemoryQueue& queue);
  /// Says that the host program may queue a write to the memory at any time from now on.
  void note_host_writes() { has_other_writers_.store(true, std::memory_order_release); }

private:
  [[nodiscard]] StreamPosition last_write() const {
    return has_other_writers_ ? end_of_stream : last_write_.load();
  }
  void lend_to(MemoryQueue& queue);
  void lend_to_capture(MemoryQueue& queue);

  std::shared_ptr<MemoryQueue> home_;
  Region memory_;
  bool is_allocated_ = false;
  bool is_scratch_ = false;
  std::shared_ptr<void> owner_;
  /// On the home queue's stream.
  std::atomic<StreamPosition> last_write_ = 0;
  /// Whether another stream or the host program has written it. Their faults come home at some
  /// later wait.
  std::atomic<bool> has_other_writers_ = false;
  LongMutex mutex_;
  Borrowers borrowers_;
  /// The queues that have waited for the home queue within the latest capture that they shared.
  std::vector<const MemoryQueue*> forks_;
  std::uint64_t forks_capture_ = 0;
};

/// Recycles the blocks of dropped Storages. The C API wraps tensors within its calls, and must
/// not allocate for that.
template <class T> struct StorageAllocator {
  using value_type = T; // NOLINT(readability-identifier-naming)

  StorageAllocator() = default;
  template <class Other> StorageAllocator(const StorageAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t /*one*/) {
    for (std::atomic<T*>& slot : spare) {
      if (slot.load(std::memory_order_relaxed) != nullptr) {
        if (T* const block = slot.exchange(nullptr)) {
          return block;
        }
      }
    }
    return std::allocator<T>().allocate(1);
  }

  void deallocate(T* block, std::size_t /*one*/) {
    for (std::atomic<T*>& slot : spare) {
      if (T* none = slot.load(std::memory_order_relaxed);
          none == nullptr && slot.compare_exchange_strong(none, block)) {
        return;
      }
    }
    std::allocator<T>().deallocate(block, 1);
  }

  friend bool operator==(const StorageAllocator&, const StorageAllocator&) = default;

  static inline std::array<std::atomic<T*>, 32> spare{};
};

template <class... Arguments> std::shared_ptr<Storage> make_storage(Arguments&&... arguments) {
  return std::allocate_shared<Storage>(StorageAllocator<Storage>(),
                                       std::forward<Arguments>(arguments)...);
}

} // namespace kiln::detail

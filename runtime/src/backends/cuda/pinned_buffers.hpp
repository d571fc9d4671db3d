// Pinned host buffers of one size, which transfers borrow in turn.
#pragma once

#include "runtime/src/backends/cuda/event.hpp"

#include <deque>
#include <mutex>

namespace kiln::detail::cuda {

/// Pinned staging buffers. They are made as they are needed, and never freed, since a free would
/// wait for the whole GPU. A transfer waits only for its own stream, once that has `most_queued` of
/// them.
class PinnedBuffers {
public:
  PinnedBuffers(Gpu& gpu, std::size_t bytes_each, int most_queued)
      : gpu_(gpu), bytes_each_(bytes_each), most_queued_(most_queued) {}

  [[nodiscard]] std::size_t bytes_each() const { return bytes_each_; }

  /// Each moves at most `bytes_each`. The context is current, and capture relaxed.
  /// This one returns once the copy is queued.
  void upload(CUstream stream, Address to, std::span<const std::byte> bytes);
  void download(CUstream stream, Address from, std::span<std::byte> bytes);
  /// As `Queue::lend_host_memory`.
  void lend(CUstream stream, const std::function<void(std::byte*)>& use);

private:
  struct Buffer {
    explicit Buffer(Gpu& gpu) : last_use(gpu, CU_EVENT_DISABLE_TIMING) {}

    CudaEvent last_use;
    /// Where that was. It is only compared, and may be gone.
    const void* stream = nullptr;
    void* memory = nullptr;
  };
  class Loan;

  /// The stream's oldest if it has its fill, else one whose copy is done, else null.
  std::unique_ptr<Buffer> take(CUstream stream);
  std::unique_ptr<Buffer> make();
  void put_back(std::unique_ptr<Buffer> buffer);

  Gpu& gpu_;
  std::size_t bytes_each_;
  int most_queued_;
  std::mutex mutex_;
  /// In the order in which they came back.
  std::deque<std::unique_ptr<Buffer>> returned_;
};

} // namespace kiln::detail::cuda

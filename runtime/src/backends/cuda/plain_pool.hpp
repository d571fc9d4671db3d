// A pool for a GPU whose driver has none, as some virtual ones.
#pragma once

#include "runtime/src/backends/cuda/gpu.hpp"

#include <map>

namespace kiln::detail::cuda {

/// A memory pool for a driver that has none. It keeps freed blocks for later tensors, since the
/// driver's free waits for the whole GPU. The context is current for each call, and capture
/// relaxed. It is thread-safe.
class PlainPool {
public:
  explicit PlainPool(Gpu& gpu) : gpu_(gpu) {}
  PlainPool(const PlainPool&) = delete;
  PlainPool& operator=(const PlainPool&) = delete;
  ~PlainPool();

  /// As the driver's own, in the order of a stream.
  CUresult allocate(CUdeviceptr& address, std::size_t bytes, CUstream stream);
  void free(Region memory, CUstream stream);

  [[nodiscard]] std::size_t reserved() const { return reserved_; }
  /// Has an allocation give back the free blocks beyond this.
  void keep_at_most(std::size_t bytes) { limit_ = bytes; }
  /// Gives back the free blocks whose work is done.
  void trim(std::size_t keep_bytes);

private:
  struct FreeBlock {
    CUdeviceptr address;
    /// Where it was freed. It is only compared, and may be gone.
    CUstream stream;
    std::shared_ptr<CudaEvent> last_use;
  };

  /// 0 if there is none that the stream could use without waiting for another.
  CUdeviceptr reuse(std::size_t block_bytes, CUstream stream);
  void await_free_blocks();

  Gpu& gpu_;
  std::atomic<std::size_t> reserved_ = 0;
  std::atomic<std::size_t> limit_ = Ledger::no_limit;
  std::mutex mutex_;
  /// By their size.
  std::multimap<std::size_t, FreeBlock> free_;
};

} // namespace kiln::detail::cuda

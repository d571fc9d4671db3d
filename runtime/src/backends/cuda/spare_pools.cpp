// A pool that cannot be emptied is destroyed, which the driver puts off until its frees are done.
#include "runtime/src/backends/cuda/spare_pools.hpp"

namespace kiln::detail::cuda {
namespace {

constexpr std::size_t most_spare_pools = 16;
/// A pool grows by 32 MiB at a time, so this is what a device with a few small tensors holds.
constexpr cuuint64_t most_spare_pool_bytes = cuuint64_t{32} << 20;

} // namespace

CUmemoryPool SparePools::take() {
  std::unique_lock lock(mutex_);
  if (pools_.empty()) {
    return nullptr;
  }
  CUmemoryPool oldest = pools_.front();
  pools_.pop_front();
  lock.unlock();
  if (shrinks_to(oldest, 0)) {
    return oldest;
  }
  driver_.destroy_pool(oldest);
  return nullptr;
}

void SparePools::give(CUmemoryPool pool) {
  cuuint64_t threshold = 0; // The driver then gives the rest back at a later wait.
  if (driver_.set_pool_attribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold) ==
          CUDA_SUCCESS &&
      shrinks_to(pool, most_spare_pool_bytes)) {
    const std::scoped_lock lock(mutex_);
    if (pools_.size() < most_spare_pools) {
      return pools_.push_back(pool);
    }
  }
  driver_.destroy_pool(pool);
}

bool SparePools::shrinks_to(CUmemoryPool pool, cuuint64_t bytes) const {
  cuuint64_t held = 0;
  return driver_.trim_pool(pool, 0) == CUDA_SUCCESS &&
         driver_.pool_attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &held) ==
             CUDA_SUCCESS &&
         held <= bytes;
}

} // namespace kiln::detail::cuda

// The pool is the driver's stream-ordered one, where it has that.
#include "runtime/src/backends/cuda/memory.hpp"

#include "runtime/src/memory/host_allocator.hpp"

namespace kiln::detail::cuda {

Memory::Memory(Gpu& gpu, std::shared_ptr<Allocator> allocator)
    : gpu_(gpu), allocator_(std::move(allocator)) {
  if (!allocator_ && !gpu.has_memory_pools()) {
    plain_.emplace(gpu);
  }
}

Memory::~Memory() {
  if (pool_ != nullptr) {
    gpu_.clean_up([&] { gpu_.spare_pools().give(pool_); });
  }
}

Address Memory::allocate(std::size_t bytes, CUstream stream) {
  if (allocator_) {
    return allocate_from(*allocator_, bytes, stream);
  }
  CUdeviceptr address = 0;
  const CUresult result = plain_ ? plain_->allocate(address, bytes, stream)
                                 : gpu_.driver().allocate(&address, bytes, pool(), stream);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    report_full(bytes);
  }
  gpu_.check(result, "allocate memory");
  return address;
}

void Memory::free(Region memory, CUstream stream) {
  if (allocator_) {
    return allocator_->deallocate(pointer_to(memory.address), memory.bytes, stream);
  }
  if (plain_) {
    return plain_->free(memory, stream);
  }
  gpu_.check(gpu_.driver().free(memory.address, stream), "free memory");
}

std::optional<std::size_t> Memory::reserved() {
  if (allocator_) {
    return std::nullopt;
  }
  if (plain_) {
    return plain_->reserved();
  }
  const Gpu::Relaxed relaxed(gpu_);
  cuuint64_t bytes = 0;
  gpu_.check(gpu_.driver().pool_attribute(pool(), CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes),
             "query the memory pool");
  return bytes;
}

void Memory::keep_at_most(std::size_t bytes) {
  if (plain_) {
    plain_->keep_at_most(bytes);
  } else if (!allocator_) {
    const Gpu::Relaxed relaxed(gpu_);
    set_threshold(pool(), bytes);
  }
}

void Memory::trim(std::size_t keep_bytes) {
  if (allocator_) {
    return;
  }
  const Gpu::Relaxed relaxed(gpu_);
  if (plain_) {
    return plain_->trim(keep_bytes);
  }
  gpu_.check(gpu_.driver().trim_pool(pool(), keep_bytes), "trim the memory pool");
}

CUmemoryPool Memory::pool() {
  return ready_pool_.get([&] {
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = gpu_.ordinal();
    pool_ = pool_ == nullptr ? gpu_.spare_pools().take() : pool_;
    if (pool_ == nullptr) {
      gpu_.check(gpu_.driver().create_pool(&pool_, &properties), "make a memory pool");
    }
    // By default, a pool gives its free memory back at every wait.
    set_threshold(pool_, Ledger::no_limit);
    // By default, it may also make a stream wait for another, to reuse what that has yet to free.
    int is_allowed = 0;
    gpu_.check(gpu_.driver().set_pool_attribute(
                   pool_, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, &is_allowed),
               "set up the memory pool");
    return pool_;
  });
}

void Memory::set_threshold(CUmemoryPool pool, cuuint64_t bytes) {
  gpu_.check(gpu_.driver().set_pool_attribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &bytes),
             "set up the memory pool");
}

void Memory::report_full(std::size_t bytes) {
  if (!plain_) {
    gpu_.driver().trim_pool(pool(), 0); // A failed request can leave the pool holding the GPU.
  }
  std::size_t free = 0;
  std::size_t total = 0;
  gpu_.driver().memory_info(&free, &total);
  fail(ErrorKind::OutOfMemory,
       "cannot allocate {} bytes on cuda:{}, which has {} free of {}; free some tensors, or use "
       "smaller ones",
       bytes, gpu_.ordinal(), free, total);
}

} // namespace kiln::detail::cuda

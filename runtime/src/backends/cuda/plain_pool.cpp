// A block serves requests of one class of sizes, and is never split.
#include "runtime/src/backends/cuda/plain_pool.hpp"

#include <kiln/runtime/allocator.hpp>

#include <llvm/Support/MathExtras.h>

#include <bit>

namespace kiln::detail::cuda {
namespace {

/// Between two powers of two. So at most an eighth of a large block is wasted.
constexpr std::size_t size_classes = 8;

std::size_t block_bytes_for(std::size_t bytes) {
  return llvm::alignTo(bytes, std::max(std::bit_floor(bytes) / size_classes, Allocator::alignment));
}

} // namespace

PlainPool::~PlainPool() {
  gpu_.clean_up([&] {
    for (const auto& [bytes, block] : free_) {
      const auto give_back = [&gpu = gpu_, address = block.address](const void*) {
        gpu.clean_up([&] { gpu.driver().free_plain(address); });
      };
      gpu_.leftovers().add({nullptr, give_back}, {block.last_use});
    }
  });
}

CUresult PlainPool::allocate(CUdeviceptr& address, std::size_t bytes, CUstream stream) {
  const std::size_t block_bytes = block_bytes_for(bytes);
  address = reuse(block_bytes, stream);
  if (address != 0) {
    return CUDA_SUCCESS;
  }
  const std::size_t limit = limit_;
  trim(limit - std::min(limit, block_bytes));
  CUresult result = gpu_.driver().allocate_plain(&address, block_bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    await_free_blocks();
    trim(0);
    result = gpu_.driver().allocate_plain(&address, block_bytes);
  }
  reserved_ += result == CUDA_SUCCESS ? block_bytes : 0;
  return result;
}

void PlainPool::free(Region memory, CUstream stream) {
  auto last_use = std::make_shared<CudaEvent>(gpu_, CU_EVENT_DISABLE_TIMING);
  last_use->record(stream);
  const std::scoped_lock lock(mutex_);
  free_.emplace(block_bytes_for(memory.bytes), FreeBlock{memory.address, stream, last_use});
}

void PlainPool::trim(std::size_t keep_bytes) {
  const std::scoped_lock lock(mutex_);
  for (auto at = free_.begin(); at != free_.end() && reserved_ > keep_bytes;) {
    if (at->second.last_use->is_reached()) {
      gpu_.check(gpu_.driver().free_plain(at->second.address), "free memory");
      reserved_ -= at->first;
      at = free_.erase(at);
    } else {
      ++at;
    }
  }
}

CUdeviceptr PlainPool::reuse(std::size_t block_bytes, CUstream stream) {
  const std::scoped_lock lock(mutex_);
  for (auto [at, end] = free_.equal_range(block_bytes); at != end; ++at) {
    if (at->second.stream == stream || at->second.last_use->is_reached()) {
      at->second.last_use->hold_up(stream); // The same handle may name another stream by now.
      return free_.extract(at).mapped().address;
    }
  }
  return 0;
}

void PlainPool::await_free_blocks() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [bytes, block] : free_) {
    block.last_use->await();
  }
}

} // namespace kiln::detail::cuda

// Where one Device's memory comes from: a pool of its own, or the host program's Allocator.
#pragma once

#include "runtime/src/backends/cuda/plain_pool.hpp"

#include <kiln/runtime/allocator.hpp>

namespace kiln::detail::cuda {

class Memory {
public:
  Memory(Gpu& gpu, std::shared_ptr<Allocator> allocator);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  [[nodiscard]] Gpu& gpu() const { return gpu_; }

  /// `allocate` and `free` work in the order of a stream that is not being captured. The context is
  /// current.
  Address allocate(std::size_t bytes, CUstream stream);
  void free(Region memory, CUstream stream);

  /// What the pool holds. Nothing with an Allocator, and then the other two do nothing.
  std::optional<std::size_t> reserved();
  void keep_at_most(std::size_t bytes);
  void trim(std::size_t keep_bytes);

private:
  /// Made on first use, since most calls of `Device::open` drop their back end at once.
  CUmemoryPool pool();
  void set_threshold(CUmemoryPool pool, cuuint64_t bytes);
  [[noreturn]] void report_full(std::size_t bytes);

  Gpu& gpu_;
  std::shared_ptr<Allocator> allocator_;
  /// Takes the place of the driver's pool on a GPU that has none.
  std::optional<PlainPool> plain_;
  Lazy<CUmemoryPool> ready_pool_;
  CUmemoryPool pool_ = nullptr;
};

} // namespace kiln::detail::cuda

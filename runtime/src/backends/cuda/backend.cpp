// Loads compiled kernels onto a GPU.
#include "runtime/src/backends/cuda/backend.hpp"

#include "runtime/src/backends/cuda/loaded_kernel.hpp"
#include "runtime/src/backends/cuda/nvrtc.hpp"
#include "runtime/src/backends/cuda/queue.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/support/warn.hpp"

#include <fmt/core.h>

namespace kiln::detail::cuda {
namespace {

class CudaBackend final : public Backend {
public:
  CudaBackend(int ordinal, Gpu& gpu, std::shared_ptr<Allocator> allocator)
      : Backend({.name = "cuda:" + std::to_string(ordinal),
                 .description = gpu.name(),
                 .target = gpu.target(),
                 .is_timed = true,
                 .cache_bytes = gpu.l2_bytes()}),
        gpu_(gpu), memory_(gpu, std::move(allocator)) {}

  std::shared_ptr<Queue> make_queue() override {
    return cuda::make_queue(shared_from_this(), memory_, std::nullopt);
  }
  std::shared_ptr<Queue> wrap_queue(void* native_handle) override {
    return cuda::make_queue(shared_from_this(), memory_, static_cast<CUstream>(native_handle));
  }

  std::size_t bytes_reserved() override { return memory_.reserved().value_or(ledger()->in_use()); }
  void keep_at_most(std::size_t bytes) override { memory_.keep_at_most(bytes); }
  void trim(std::size_t keep_bytes) override {
    gpu_.require_usable();
    gpu_.leftovers().drop_all_done();
    gpu_.libraries().unload_dropped();
    memory_.trim(keep_bytes);
  }

  std::unique_ptr<Executable> load(Program& program) override {
    return std::make_unique<LoadedKernel>(gpu_, program);
  }

  void check() override {
    gpu_.require_usable();
    gpu_.leftovers().drop_oldest_done();
    gpu_.faults().tracker()->check();
  }

  [[nodiscard]] std::string identity() const override {
    return fmt::format("{}, {}, {} multiprocessors, {}", gpu_.name(), gpu_.target().name(),
                       gpu_.target().multiprocessors, nvrtc::identity());
  }

private:
  Gpu& gpu_;
  Memory memory_;
};

} // namespace

int device_count() {
  refuse_after_fork();
  int count = 0;
  try {
    if (Driver::is_installed()) {
      Driver::get().device_count(&count);
    }
  } catch (const Error&) { // NOLINT(bugprone-empty-catch): opening a GPU gives the reason.
  }
  return count;
}

std::optional<int> first_usable() {
  refuse_after_fork();
  if (!Driver::is_installed()) {
    return std::nullopt;
  }
  // With a driver that cannot start, the failure to open the first GPU gives the reason.
  for (int ordinal = 0; ordinal < std::max(device_count(), 1); ++ordinal) {
    try {
      return Gpu::get(ordinal).ordinal();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unavailable) {
        throw;
      }
      warn_unless_said(error.what());
    }
  }
  return std::nullopt;
}

std::shared_ptr<Backend> open(int ordinal, std::shared_ptr<Allocator> allocator) {
  return std::make_shared<CudaBackend>(ordinal, Gpu::get(ordinal), std::move(allocator));
}

} // namespace kiln::detail::cuda

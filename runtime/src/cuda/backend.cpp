// Loads compiled kernels onto a GPU.
#include "runtime/src/cuda/backend.hpp"

#include "runtime/src/compile/nvrtc.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/cuda/queue.hpp"
#include "runtime/src/warn.hpp"

#include <fmt/core.h>
#include <llvm/ADT/ScopeExit.h>

namespace kiln::detail::cuda {
namespace {

/// Every GPU with clusters takes this many cubes in one. More must be asked for.
constexpr int portable_cluster_size = 8;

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

  std::size_t bytes_reserved() override { return memory_.reserved().value_or(ledger().in_use()); }
  void keep_at_most(std::size_t bytes) override { memory_.keep_at_most(bytes); }
  void trim(std::size_t keep_bytes) override {
    gpu_.leftovers().drop_all_done();
    memory_.trim(keep_bytes);
  }

  std::unique_ptr<Executable> load(Program& program) override {
    const Binary& binary = program.compiled().binary;
    const std::string& image = binary.code.empty() ? binary.ptx : binary.code;
    auto kernel = std::make_unique<LoadedKernel>();
    kernel->units = program.function().header.cube_dim;
    kernel->shared_bytes = static_cast<unsigned>(program.signature().shared_bytes);
    kernel->starts_early =
        program.signature().starts_early && gpu_.target().architecture >= first_with_early_starts;

    if (!program.source().checks.empty()) {
      kernel->faults = gpu_.faults().add_kernel(program.function(), program.source().checks);
    }

    const Gpu::Relaxed relaxed(gpu_);
    const Driver& driver = gpu_.driver();
    CUlibrary library = nullptr;
    gpu_.check(
        driver.load_library(&library, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "load a kernel");
    auto undo = llvm::make_scope_exit([&] { driver.unload_library(library); });
    gpu_.check(driver.library_kernel(&kernel->handle, library, program.source().entry.c_str()),
               "load a kernel");
    CUfunction function = nullptr; // Asking for it loads the code now, and not at the first launch.
    gpu_.check(driver.kernel_function(&function, kernel->handle), "load a kernel");
    gpu_.check(driver.set_function_attribute(function,
                                             CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                             static_cast<int>(kernel->shared_bytes)),
               "reserve a kernel's shared memory");
    if (program.function().header.cluster_dim.count() > portable_cluster_size) {
      gpu_.check(driver.set_function_attribute(
                     function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
                 "allow a kernel's clusters");
    }
    undo.release();
    return kernel;
  }

  void check() override {
    gpu_.require_usable();
    gpu_.leftovers().drop_oldest_done();
    gpu_.faults().check();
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
  } catch (const Error& error) {
    warn(error.what());
  }
  return count;
}

std::shared_ptr<Backend> open(int ordinal, std::shared_ptr<Allocator> allocator) {
  return std::make_shared<CudaBackend>(ordinal, Gpu::get(ordinal), std::move(allocator));
}

} // namespace kiln::detail::cuda

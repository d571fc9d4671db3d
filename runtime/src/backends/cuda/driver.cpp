// Loads and starts the driver.
#include "runtime/src/backends/cuda/driver.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/support/fork.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

namespace kiln::detail::cuda {
namespace {

constexpr const char* library_name = "libcuda.so.1";

/// A driver loads only the code of its own major version of CUDA, and of earlier ones.
constexpr int oldest_driver_version = 13000;

std::atomic<bool> is_forked_child = false;

[[noreturn]] void unavailable(std::string_view cause) {
  fail(ErrorKind::Unavailable,
       "cannot use a GPU ({}); that needs an NVIDIA GPU with driver 580 or later, and the devices "
       "\"cpu\" and \"sim\" need neither",
       cause);
}

void* open_library() {
  void* library = dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    unavailable(fmt::format("no CUDA driver: {}", dlerror()));
  }
  return library;
}

} // namespace

Driver::Driver()
    : library_(open_library()), get_address_(reinterpret_cast<PFN_cuGetProcAddress_v12000>(
                                    dlsym(library_, "cuGetProcAddress_v2"))) {
  if (const CUresult result = init(0); result != CUDA_SUCCESS) {
    unavailable(explain(result));
  }
  int version = 0;
  if (const CUresult result = driver_version(&version); result != CUDA_SUCCESS) {
    unavailable(explain(result));
  }
  if (version < oldest_driver_version) {
    unavailable(fmt::format("the driver is for CUDA {}.{}, and Kiln's kernels need CUDA 13",
                            version / 1000, version % 1000 / 10));
  }
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
}

void* Driver::find(const char* name, int version) const {
  void* symbol = nullptr;
  if (get_address_ != nullptr) {
    get_address_(name, &symbol, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  }
  if (symbol == nullptr) {
    unavailable(fmt::format("{} lacks {}, so it is too old or a stub", library_name, name));
  }
  return symbol;
}

const Driver& Driver::get() {
  refuse_after_fork();
  static const Driver driver;
  return driver;
}

bool Driver::is_installed() {
  const ForkDelay delay;
  void* library = dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return false;
  }
  const auto start = reinterpret_cast<PFN_cuInit_v2000>(dlsym(library, "cuInit"));
  const CUresult result = start == nullptr ? CUDA_ERROR_STUB_LIBRARY : start(0);
  return result != CUDA_ERROR_NO_DEVICE && result != CUDA_ERROR_STUB_LIBRARY;
}

std::string Driver::explain(CUresult result) const {
  const char* name = nullptr;
  const char* text = nullptr;
  if (error_name(result, &name) != CUDA_SUCCESS || error_text(result, &text) != CUDA_SUCCESS) {
    return fmt::format("CUDA error {}", static_cast<int>(result));
  }
  return fmt::format("{}: {}", name, text);
}

bool is_lost_to_fork() { return is_forked_child.load(std::memory_order_relaxed); }

void refuse_after_fork() {
  if (is_lost_to_fork()) {
    fail(ErrorKind::DeviceLost, "a GPU cannot be used after fork; open it only in the child, or "
                                "start a new process with exec");
  }
}

} // namespace kiln::detail::cuda

// Opens a GPU, and turns the driver's codes into errors.
#include "runtime/src/backends/cuda/gpu.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/backends/cuda/clusters.hpp"
#include "runtime/src/backends/cuda/staging.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace kiln::detail::cuda {
namespace {

/// After one of these, only a new process can use the GPU.
constexpr std::array fatal_errors{CUDA_ERROR_CONTAINED,
                                  CUDA_ERROR_ILLEGAL_ADDRESS,
                                  CUDA_ERROR_LAUNCH_TIMEOUT,
                                  CUDA_ERROR_ASSERT,
                                  CUDA_ERROR_HARDWARE_STACK_ERROR,
                                  CUDA_ERROR_ILLEGAL_INSTRUCTION,
                                  CUDA_ERROR_MISALIGNED_ADDRESS,
                                  CUDA_ERROR_INVALID_ADDRESS_SPACE,
                                  CUDA_ERROR_INVALID_PC,
                                  CUDA_ERROR_LAUNCH_FAILED,
                                  CUDA_ERROR_TENSOR_MEMORY_LEAK,
                                  CUDA_ERROR_MPS_CLIENT_TERMINATED,
                                  CUDA_ERROR_EXTERNAL_DEVICE};

ErrorKind kind_of(CUresult result) {
  return result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorKind::OutOfMemory : ErrorKind::Driver;
}

} // namespace

Gpu& Gpu::get(int ordinal) {
  const Driver& driver = Driver::get();
  int count = 0;
  if (const CUresult result = driver.device_count(&count); result != CUDA_SUCCESS) {
    fail(kind_of(result), "cannot count the GPUs ({})", driver.explain(result));
  }
  if (ordinal < 0 || ordinal >= count) {
    fail(ErrorKind::Unavailable, "there is no cuda:{}; the GPUs here are cuda:0 to cuda:{}",
         ordinal, count - 1);
  }
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, std::unique_ptr<Gpu>>;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Gpu>& gpu = gpus[ordinal];
  if (!gpu) {
    gpu.reset(new Gpu(ordinal));
  }
  if (!gpu->is_open_) {
    gpu->open();
  }
  return *gpu;
}

Gpu::Gpu(int ordinal)
    : driver_(Driver::get()), ordinal_(ordinal), staging_(std::make_unique<Staging>(*this)) {}

Gpu::~Gpu() = default;

void Gpu::open() {
  CUdevice device = 0;
  check(driver_.device(&device, ordinal_), "find the GPU");
  read_properties(device);
  if (context_ == nullptr) {
    check(driver_.retain_primary_context(&context_, device), "open the GPU");
  }
  const Relaxed relaxed(*this);
  if (side_stream_ == nullptr) {
    check(driver_.create_stream(&side_stream_, CU_STREAM_NON_BLOCKING), "make a stream");
  }
  target_.max_cubes_per_cluster = largest_cluster_of_any_kernel(*this);
  is_open_ = true;
}

void Gpu::read_properties(CUdevice device) {
  std::array<char, 256> name{};
  check(driver_.device_name(name.data(), name.size(), device), "query the GPU");
  name_ = name.data();

  const auto read = [&](CUdevice_attribute attribute) {
    int value = 0;
    check(driver_.device_attribute(&value, attribute, device), "query the GPU");
    return value;
  };
  const int architecture = (10 * read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) +
                           read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  try {
    target_ = Target::named(fmt::format(
        "sm_{}{}", architecture, architecture >= Target::first_with_specific_form ? "a" : ""));
  } catch (const Error&) {
    fail(ErrorKind::Unavailable,
         "cannot use cuda:{} ({}), whose architecture is sm_{}; Kiln needs sm_75 or later, and the "
         "devices \"cpu\" and \"sim\" need no GPU",
         ordinal_, name_, architecture);
  }
  target_.multiprocessors = read(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  target_.max_units_per_multiprocessor = read(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  target_.max_units_per_cube = read(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  target_.max_shared_bytes = read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  l2_bytes_ = static_cast<std::size_t>(read(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE));
  has_memory_pools_ = read(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0;
}

void Gpu::report(CUresult result, std::string_view action) {
  if (std::ranges::find(fatal_errors, result) != fatal_errors.end()) {
    CUresult none = CUDA_SUCCESS;
    fatal_.compare_exchange_strong(none, result);
    fail(ErrorKind::DeviceLost,
         "the GPU's context is lost ({}), and only a new process can use it; run the kernel on "
         "the device \"sim\" to find the line",
         driver_.explain(fatal_));
  }
  fail(kind_of(result), "cannot {} ({})", action, driver_.explain(result));
}

Gpu::Current::Current(Gpu& gpu) : gpu_(gpu) {
  gpu.require_usable();
  gpu.check(gpu.driver_.current_context(&previous_), "use the GPU");
  if (previous_ != gpu.context_) {
    gpu.check(gpu.driver_.set_context(gpu.context_), "use the GPU");
  }
}

Gpu::Current::~Current() {
  if (previous_ != gpu_.context_) {
    gpu_.driver_.set_context(previous_);
  }
}

Gpu::Relaxed::Relaxed(Gpu& gpu) : current_(gpu), driver_(gpu.driver_) {
  gpu.check(driver_.exchange_capture_mode(&mode_), "use the GPU");
}

Gpu::Relaxed::~Relaxed() { driver_.exchange_capture_mode(&mode_); }

} // namespace kiln::detail::cuda

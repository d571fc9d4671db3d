// One GPU's share of the process: its primary context, its staging buffers, and its health.
#pragma once

#include "runtime/src/backends/cuda/driver.hpp"
#include "runtime/src/backends/cuda/faults.hpp"
#include "runtime/src/backends/cuda/leftovers.hpp"
#include "runtime/src/backends/cuda/libraries.hpp"
#include "runtime/src/backends/cuda/spare_pools.hpp"

#include <kiln/ir/error.hpp>
#include <kiln/ir/target.hpp>

#include <atomic>
#include <memory>
#include <optional>
#include <string_view>

namespace kiln::detail::cuda {

class Staging;

/// Never destroyed: the host's graphs may hold its code, and the driver is gone before statics are.
class Gpu {
public:
  /// Throws `Unavailable` if there is no such GPU, or it is too old.
  static Gpu& get(int ordinal);
  ~Gpu();

  [[nodiscard]] const Driver& driver() const { return driver_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] std::size_t l2_bytes() const { return l2_bytes_; }
  [[nodiscard]] bool has_memory_pools() const { return has_memory_pools_; }
  [[nodiscard]] int ordinal() const { return ordinal_; }
  [[nodiscard]] CUcontext context() const { return context_; }
  /// For work that must stay out of a capture.
  [[nodiscard]] CUstream side_stream() const { return side_stream_; }
  [[nodiscard]] Faults& faults() { return faults_; }
  [[nodiscard]] Staging& staging() const { return *staging_; }
  [[nodiscard]] Leftovers& leftovers() { return leftovers_; }
  [[nodiscard]] Libraries& libraries() { return libraries_; }
  [[nodiscard]] SparePools& spare_pools() { return spare_pools_; }

  /// Throws unless a call succeeded. `action` completes "cannot ...".
  void check(CUresult result, std::string_view action) {
    if (result != CUDA_SUCCESS) {
      report(result, action);
    }
  }

  /// Throws after a fork or a fatal error.
  void require_usable() {
    refuse_after_fork();
    check(fatal_.load(std::memory_order_relaxed), "use the GPU");
  }

  /// Makes the context current on this thread, and then restores the caller's.
  class Current {
  public:
    explicit Current(Gpu& gpu);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();

  private:
    Gpu& gpu_;
    CUcontext previous_ = nullptr;
  };

  /// Makes the context current, and allows allocating, loading and waiting, which a capture of some
  /// other stream would otherwise forbid.
  class Relaxed {
  public:
    explicit Relaxed(Gpu& gpu);
    Relaxed(const Relaxed&) = delete;
    Relaxed& operator=(const Relaxed&) = delete;
    ~Relaxed();

  private:
    Current current_;
    const Driver& driver_;
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  /// For destructors. After a fault, a fork or the driver's exit, there is nothing left to free.
  template <class Work> void clean_up(const Work& work) noexcept {
    try {
      std::optional<Relaxed> relaxed;
      try {
        relaxed.emplace(*this);
      } catch (const Error&) {
        require_usable(); // A handle can be destroyed from any context.
      }
      work();
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch)
    }
  }

private:
  explicit Gpu(int ordinal);
  /// After a failure, another call goes on with what the last one got.
  void open();
  void read_properties(CUdevice device);
  [[noreturn]] void report(CUresult result, std::string_view action);

  const Driver& driver_;
  int ordinal_;
  std::string name_;
  Target target_;
  std::size_t l2_bytes_ = 0;
  bool has_memory_pools_ = false;
  bool is_open_ = false;
  CUcontext context_ = nullptr;
  CUstream side_stream_ = nullptr;
  Faults faults_{*this};
  std::unique_ptr<Staging> staging_;
  Leftovers leftovers_{*this};
  Libraries libraries_{*this};
  SparePools spare_pools_{driver_};
  /// The first error that ruined the context.
  std::atomic<CUresult> fatal_ = CUDA_SUCCESS;
};

} // namespace kiln::detail::cuda

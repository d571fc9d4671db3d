// The faults that checked kernels report on one GPU.
#pragma once

#include "codegen/src/cuda/emit.hpp"
#include "runtime/src/backends/cuda/driver.hpp"
#include "runtime/src/device/fault_site.hpp"
#include "runtime/src/memory/faults.hpp"

#include <map>

namespace kiln::detail::cuda {

class Gpu;

class Faults {
public:
  explicit Faults(Gpu& gpu);

  [[nodiscard]] const std::shared_ptr<FaultTracker>& tracker() const { return tracker_; }

  /// Drop it once the kernels that report there are done.
  std::shared_ptr<FaultSlot> make_slot();
  /// The parameter through which a kernel that is about to be queued reports to such a slot.
  static FaultChannel channel_to(FaultSlot& slot, std::uint32_t kernel, StreamPosition offset);

  /// The faults of a stream that the host program knows, which may be wrapped any number of times.
  std::shared_ptr<StreamFaults> of_exposed(CUstream stream);
  /// Makes one of Kiln's own streams such a stream.
  void expose(CUstream stream, const std::shared_ptr<StreamFaults>& faults);
  /// Says that one of those is about to be destroyed.
  void forget(CUstream stream);

  /// Remembers what a kernel's checks mean, and gives its number.
  std::uint32_t add_kernel(const Function& function, const std::vector<CheckSite>& checks);
  /// Forgets a kernel whose work is done, and whose faults the tracker has collected.
  void remove_kernel(std::uint32_t number);

private:
  class Slot;

  struct Kernel {
    std::string name;
    std::vector<FaultSite> sites;
  };

  struct ExposedStream {
    std::shared_ptr<StreamFaults> faults;
    /// The driver's, which tells it from a later stream with the same handle.
    std::optional<std::uint64_t> id{};
    /// The value of `wraps_` when it was last wrapped.
    std::uint64_t last_wrap = 0;
  };

  void add_records();
  FaultSlot::Report report_of(const FaultRecord& fault);
  /// Nothing for a default stream, and for one that is being captured.
  std::optional<std::uint64_t> id_of(CUstream stream);
  /// The caller holds `exposing_`.
  void drop_unwrapped();

  Gpu& gpu_;
  std::shared_ptr<FaultTracker> tracker_;

  Mutex mutex_;
  std::map<std::uint32_t, Kernel> kernels_;
  std::uint32_t last_number_ = 0;
  /// Records are used again and never freed, since a free would wait for the whole GPU.
  std::vector<FaultRecord*> spare_;

  std::mutex adding_records_;
  /// The device's half of some records that could not be finished.
  CUdeviceptr spare_claims_ = 0;

  LongMutex exposing_;
  /// Each thread has a default stream of its own, under one handle.
  std::map<std::pair<CUstream, ThreadSerial>, ExposedStream> exposed_;
  std::uint64_t wraps_ = 0;
};

} // namespace kiln::detail::cuda

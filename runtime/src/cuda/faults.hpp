// The faults that checked kernels report on one GPU.
#pragma once

#include "codegen/src/cuda/emit.hpp"
#include "runtime/src/cuda/driver.hpp"
#include "runtime/src/fault_site.hpp"
#include "runtime/src/faults.hpp"

#include <map>

namespace kiln::detail::cuda {

class Gpu;

class Faults {
public:
  explicit Faults(Gpu& gpu);

  [[nodiscard]] const std::shared_ptr<FaultBoard>& board() const { return board_; }

  /// Drop it once the kernels that report there are done.
  std::shared_ptr<FaultSlot> make_slot();
  /// Where a kernel that is about to be queued reports to such a slot.
  static FaultRecord* use_record(FaultSlot& slot);

  /// Those of a stream that the host program knows, which may be wrapped any number of times.
  std::shared_ptr<StreamFaults> of_exposed(CUstream stream);
  /// Makes one of Kiln's own streams such a stream. Null says that it is gone.
  void expose(CUstream stream, const std::shared_ptr<StreamFaults>& faults);

  /// Remembers what a kernel's checks mean, and gives its number.
  std::uint32_t add_kernel(const Function& function, const std::vector<CheckSite>& checks);
  /// Its work is done, and the board has collected its faults.
  void remove_kernel(std::uint32_t number);

private:
  class Slot;

  struct Kernel {
    std::string name;
    std::vector<FaultSite> sites;
  };

  void add_records();
  Error error_for(const FaultRecord& fault);

  Gpu& gpu_;
  std::shared_ptr<FaultBoard> board_;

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
  std::map<std::pair<CUstream, ThreadSerial>, std::shared_ptr<StreamFaults>> exposed_;
};

} // namespace kiln::detail::cuda

// The faults that checked kernels report on one GPU.
#pragma once

#include "codegen/src/cuda/emit.hpp"
#include "runtime/src/cuda/driver.hpp"
#include "runtime/src/fault_site.hpp"

#include <memory>
#include <mutex>
#include <vector>

namespace kiln::detail::cuda {

class Gpu;

class Faults {
public:
  explicit Faults(Gpu& gpu) : gpu_(gpu) {}

  /// Makes the record that the GPU's streams share.
  void open() { shared_ = lend_record(); }
  [[nodiscard]] bool is_open() const { return shared_ != nullptr; }

  /// Another record. Drop it once the kernels that report there are done.
  std::shared_ptr<FaultRecord> lend_record();

  /// Remembers what a kernel's checks mean. That is for good, since a host's graph may launch the
  /// kernel after its `Device` is gone.
  FaultChannel add_kernel(const Function& function, const std::vector<CheckSite>& checks);

  /// Throws the fault in a record, if there is one, and makes room for the next.
  void check(FaultRecord& record);
  void check() { check(*shared_); }

private:
  struct Kernel {
    std::string name;
    std::vector<FaultSite> sites;
  };

  FaultRecord* make_record();

  Gpu& gpu_;
  std::mutex mutex_;
  std::vector<Kernel> kernels_;
  /// Records are never freed, since a free would wait for the whole GPU.
  std::mutex lending_;
  std::vector<FaultRecord*> spare_;
  /// The device's half of a record that could not be finished.
  CUdeviceptr spare_claim_ = 0;
  std::shared_ptr<FaultRecord> shared_;
};

} // namespace kiln::detail::cuda

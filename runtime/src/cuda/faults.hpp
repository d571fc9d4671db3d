// The faults that checked kernels report on one GPU.
#pragma once

#include "codegen/src/cuda/emit.hpp"

#include <mutex>
#include <vector>

namespace kiln::detail::cuda {

class Faults {
public:
  /// The record is zeroed host memory that the GPU can write, with its `claimed` set.
  explicit Faults(FaultRecord& record) : record_(record) {}

  /// Remembers what a kernel's checks mean. That is for good, since a host's graph may launch the
  /// kernel after its `Device` is gone.
  FaultChannel add_kernel(const Function& function, const std::vector<CheckSite>& checks);

  /// Throws the fault in the record, if there is one, and makes room for the next.
  void check();

private:
  struct Site {
    CheckSite::Subject subject;
    StorageType dtype;
    Location location;
    /// What the unit did, in words that go before the index and after it.
    std::string before;
    std::string after;
  };
  struct Kernel {
    std::string name;
    std::vector<Site> sites;
  };

  static Site describe(const Function& function, const CheckSite& check);

  FaultRecord& record_;
  std::mutex mutex_;
  std::vector<Kernel> kernels_;
};

} // namespace kiln::detail::cuda

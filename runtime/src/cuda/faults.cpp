// Keeps the fault records, and throws what they hold.
#include "runtime/src/cuda/faults.hpp"

#include "runtime/src/cuda/gpu.hpp"

#include <atomic>
#include <utility>

namespace kiln::detail::cuda {

std::shared_ptr<FaultRecord> Faults::lend_record() {
  const auto give_back = [this](FaultRecord* record) {
    record->reported = record->written;
    const std::scoped_lock lock(lending_);
    spare_.push_back(record);
  };
  std::unique_lock lock(lending_);
  if (spare_.empty()) {
    spare_.push_back(make_record());
  }
  FaultRecord* const record = spare_.back();
  spare_.pop_back();
  lock.unlock();
  return {record, give_back};
}

FaultRecord* Faults::make_record() {
  constexpr std::string_view action = "set memory aside for faults";
  const Gpu::Relaxed relaxed(gpu_);
  const Driver& driver = gpu_.driver();
  if (spare_claim_ == 0) {
    gpu_.check(driver.allocate_for_good(&spare_claim_, sizeof(std::uint32_t)), action);
  }
  gpu_.check(driver.fill(spare_claim_, 0, sizeof(std::uint32_t), gpu_.side_stream()), action);
  gpu_.check(driver.synchronize_stream(gpu_.side_stream()), action);
  void* memory = nullptr;
  gpu_.check(driver.allocate_on_host(&memory, sizeof(FaultRecord), CU_MEMHOSTALLOC_DEVICEMAP),
             action);
  auto* const record = new (memory) FaultRecord();
  record->claimed = std::exchange(spare_claim_, 0);
  return record;
}

FaultChannel Faults::add_kernel(const Function& function, const std::vector<CheckSite>& checks) {
  Kernel kernel{.name = function.header.name, .sites = {}};
  for (const CheckSite& check : checks) {
    kernel.sites.emplace_back(function, check);
  }
  const std::scoped_lock lock(mutex_);
  kernels_.push_back(std::move(kernel));
  return {.record = shared_.get(), .kernel = static_cast<std::uint32_t>(kernels_.size() - 1)};
}

void Faults::check(FaultRecord& record) {
  const std::scoped_lock lock(mutex_);
  const std::uint32_t written = std::atomic_ref(record.written).load(std::memory_order_acquire);
  if (written == record.reported) {
    return;
  }
  const FaultRecord fault = record;
  std::atomic_ref(record.reported).store(written, std::memory_order_release);

  const Kernel& kernel = kernels_.at(fault.kernel);
  throw kernel.sites.at(fault.site - 1)
      .error(kernel.name, {fault.cube, fault.unit, fault.index, fault.start, fault.length});
}

} // namespace kiln::detail::cuda

// Keeps the fault records, and reads what they hold.
#include "runtime/src/cuda/faults.hpp"

#include "runtime/src/cuda/gpu.hpp"

#include <atomic>
#include <utility>

namespace kiln::detail::cuda {
namespace {

/// Pinning memory takes a millisecond, and each event between checked launches needs a record.
constexpr std::size_t records_at_once = 512;

} // namespace

class Faults::Slot final : public FaultSlot {
public:
  Slot(Faults& owner, FaultRecord* record) : owner_(owner), record_(record) {}
  ~Slot() override {
    const std::scoped_lock lock(owner_.mutex_);
    owner_.spare_.push_back(record_);
  }

  FaultRecord* use() {
    is_used_.store(true, std::memory_order_relaxed);
    return record_;
  }

  [[nodiscard]] bool is_in_use() const override { return is_used_; }

  std::optional<Error> take() override {
    if (!is_used_ || is_lost_to_fork()) {
      return std::nullopt;
    }
    const std::uint32_t written = std::atomic_ref(record_->written).load(std::memory_order_acquire);
    if (written == record_->reported) {
      return std::nullopt;
    }
    const FaultRecord fault = *record_;
    std::atomic_ref(record_->reported).store(written, std::memory_order_release);
    return owner_.error_for(fault);
  }

private:
  Faults& owner_;
  FaultRecord* record_;
  std::atomic<bool> is_used_ = false;
};

Faults::Faults(Gpu& gpu)
    : gpu_(gpu), board_(std::make_shared<FaultBoard>([this] { return make_slot(); })) {}

std::shared_ptr<FaultSlot> Faults::make_slot() {
  std::unique_lock lock(mutex_);
  while (spare_.empty()) {
    lock.unlock();
    add_records();
    lock.lock();
  }
  auto slot = std::make_shared<Slot>(*this, spare_.back());
  spare_.pop_back();
  return slot;
}

FaultRecord* Faults::use_record(FaultSlot& slot) { return static_cast<Slot&>(slot).use(); }

void Faults::add_records() {
  constexpr std::string_view action = "set memory aside for faults";
  constexpr std::size_t claims_bytes = records_at_once * sizeof(std::uint32_t);
  const Gpu::Relaxed relaxed(gpu_);
  const Driver& driver = gpu_.driver();
  const std::scoped_lock adding(adding_records_);
  if (spare_claims_ == 0) {
    gpu_.check(driver.allocate_plain(&spare_claims_, claims_bytes), action);
  }
  gpu_.check(driver.fill(spare_claims_, 0, claims_bytes, gpu_.side_stream()), action);
  gpu_.check(driver.synchronize_stream(gpu_.side_stream()), action);
  void* memory = nullptr;
  gpu_.check(driver.allocate_on_host(&memory, records_at_once * sizeof(FaultRecord),
                                     CU_MEMHOSTALLOC_DEVICEMAP),
             action);
  const CUdeviceptr claims = std::exchange(spare_claims_, 0);
  const std::scoped_lock lock(mutex_);
  for (std::size_t i = 0; i < records_at_once; ++i) {
    FaultRecord* const record = std::construct_at(static_cast<FaultRecord*>(memory) + i);
    record->claimed = claims + (i * sizeof(std::uint32_t));
    spare_.push_back(record);
  }
}

std::shared_ptr<StreamFaults> Faults::of_exposed(CUstream stream) {
  const std::pair key{stream == nullptr ? CU_STREAM_LEGACY : stream,
                      stream == CU_STREAM_PER_THREAD ? this_thread_serial() : 0};
  const std::scoped_lock lock(exposing_);
  std::erase_if(exposed_, [](const auto& entry) {
    return entry.second.use_count() == 1 && entry.second->is_quiet();
  });
  if (!exposed_.contains(key)) {
    exposed_.emplace(key, std::make_shared<StreamFaults>(board_)).first->second->expose();
  }
  return exposed_.at(key);
}

void Faults::expose(CUstream stream, const std::shared_ptr<StreamFaults>& faults) {
  if (is_lost_to_fork()) {
    return;
  }
  const std::scoped_lock lock(exposing_);
  if (faults) {
    faults->expose();
    exposed_[{stream, 0}] = faults;
  } else {
    exposed_.erase({stream, 0});
  }
}

std::uint32_t Faults::add_kernel(const Function& function, const std::vector<CheckSite>& checks) {
  Kernel kernel{.name = function.header.name, .sites = {}};
  for (const CheckSite& check : checks) {
    kernel.sites.emplace_back(function, check);
  }
  const std::scoped_lock lock(mutex_);
  kernels_.emplace(++last_number_, std::move(kernel));
  return last_number_;
}

void Faults::remove_kernel(std::uint32_t number) {
  const std::scoped_lock lock(mutex_);
  kernels_.erase(number);
}

Error Faults::error_for(const FaultRecord& fault) {
  const std::scoped_lock lock(mutex_);
  const Kernel& kernel = kernels_.at(fault.kernel);
  return kernel.sites.at(fault.site - 1)
      .error(kernel.name, {fault.cube, fault.unit, fault.index, fault.start, fault.length});
}

} // namespace kiln::detail::cuda

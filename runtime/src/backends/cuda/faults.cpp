// Keeps the fault records, and reads what they hold.
#include "runtime/src/backends/cuda/faults.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/backends/cuda/gpu.hpp"

#include <atomic>
#include <utility>

namespace kiln::detail::cuda {
namespace {

/// Pinning memory takes a millisecond, and each event between checked launches needs a record.
constexpr std::size_t records_at_once = 512;

/// A channel's `kernel`, which a fault copies to the record, has the kernel's number in its low
/// bits and the launch's offset above them.
constexpr int kernel_number_bits = 20;
constexpr std::uint32_t most_kernel_number = (1U << kernel_number_bits) - 1;
constexpr StreamPosition most_launch_offset = (1U << (32 - kernel_number_bits)) - 1;

/// Kiln cannot tell when the host destroys a stream, so it keeps the faults of only this many that
/// nothing wraps any more.
constexpr std::size_t most_unwrapped_streams = 256;

} // namespace

class Faults::Slot final : public FaultSlot {
public:
  Slot(Faults& owner, FaultRecord* record) : owner_(owner), record_(record) {}
  ~Slot() override {
    const std::scoped_lock lock(owner_.mutex_);
    owner_.spare_.push_back(record_);
  }

  FaultRecord* use() {
    set_in_use();
    return record_;
  }

  std::optional<Report> take() override {
    if (!is_in_use() || is_lost_to_fork()) {
      return std::nullopt;
    }
    const std::uint32_t written = std::atomic_ref(record_->written).load(std::memory_order_acquire);
    if (written == record_->reported) {
      return std::nullopt;
    }
    const FaultRecord fault = *record_;
    std::atomic_ref(record_->reported).store(written, std::memory_order_release);
    return owner_.report_of(fault);
  }

private:
  Faults& owner_;
  FaultRecord* record_;
};

Faults::Faults(Gpu& gpu)
    : gpu_(gpu), tracker_(std::make_shared<FaultTracker>([this] { return make_slot(); })) {}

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

FaultChannel Faults::channel_to(FaultSlot& slot, std::uint32_t kernel, StreamPosition offset) {
  const auto kept_offset = static_cast<std::uint32_t>(std::min(offset, most_launch_offset));
  return {.record = static_cast<Slot&>(slot).use(),
          .kernel = (kept_offset << kernel_number_bits) | kernel};
}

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
  const std::optional<std::uint64_t> id = id_of(stream);
  const std::scoped_lock lock(exposing_);
  drop_unwrapped();
  auto found = exposed_.find(key);
  if (found == exposed_.end() || (id && found->second.id && id != found->second.id)) {
    const auto faults = std::make_shared<StreamFaults>(tracker_);
    faults->expose();
    found = exposed_.insert_or_assign(key, ExposedStream{.faults = faults}).first;
  }
  ExposedStream& exposed = found->second;
  exposed.id = id ? id : exposed.id;
  exposed.last_wrap = ++wraps_;
  return exposed.faults;
}

std::optional<std::uint64_t> Faults::id_of(CUstream stream) {
  constexpr std::string_view action = "wrap a stream";
  if (is_default_stream(stream)) {
    return std::nullopt;
  }
  const Gpu::Relaxed relaxed(gpu_);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  gpu_.check(gpu_.driver().is_capturing(stream, &status), action);
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) { // Asking for the id would ruin the capture.
    return std::nullopt;
  }
  unsigned long long id = 0;
  gpu_.check(gpu_.driver().stream_id(stream, &id), action);
  return id;
}

void Faults::drop_unwrapped() {
  std::map<std::uint64_t, decltype(exposed_)::iterator> by_last_wrap;
  for (auto at = exposed_.begin(); at != exposed_.end();) {
    const auto entry = at++;
    if (entry->second.faults.use_count() > 1) {
      continue;
    }
    if (entry->second.faults->is_quiet()) {
      exposed_.erase(entry);
    } else {
      by_last_wrap.emplace(entry->second.last_wrap, entry);
    }
  }
  while (by_last_wrap.size() > most_unwrapped_streams) {
    exposed_.erase(by_last_wrap.extract(by_last_wrap.begin()).mapped());
  }
}

void Faults::expose(CUstream stream, const std::shared_ptr<StreamFaults>& faults) {
  if (!is_lost_to_fork()) {
    const std::scoped_lock lock(exposing_);
    drop_unwrapped();
    faults->expose();
    exposed_[{stream, 0}] = {.faults = faults};
  }
}

void Faults::forget(CUstream stream) {
  if (!is_lost_to_fork()) {
    const std::scoped_lock lock(exposing_);
    exposed_.erase({stream, 0});
  }
}

std::uint32_t Faults::add_kernel(const Function& function, const std::vector<CheckSite>& checks) {
  Kernel kernel{.name = function.header.name, .sites = {}};
  for (const CheckSite& check : checks) {
    kernel.sites.emplace_back(function, check);
  }
  const std::scoped_lock lock(mutex_);
  if (kernels_.size() == most_kernel_number) {
    fail(ErrorKind::OutOfMemory,
         "cannot load over {} checked kernels on one GPU; drop some Kernels", most_kernel_number);
  }
  while (last_number_ == 0 || kernels_.contains(last_number_)) {
    last_number_ = (last_number_ + 1) & most_kernel_number;
  }
  kernels_.emplace(last_number_, std::move(kernel));
  return last_number_;
}

void Faults::remove_kernel(std::uint32_t number) {
  const std::scoped_lock lock(mutex_);
  kernels_.erase(number);
}

FaultSlot::Report Faults::report_of(const FaultRecord& fault) {
  const std::scoped_lock lock(mutex_);
  const Kernel& kernel = kernels_.at(fault.kernel & most_kernel_number);
  return {.error = kernel.sites.at(fault.site - 1)
                       .error(kernel.name,
                              {fault.cube, fault.unit, fault.index, fault.start, fault.length}),
          .offset = fault.kernel >> kernel_number_bits};
}

} // namespace kiln::detail::cuda

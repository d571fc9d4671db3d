// A lease ends with no lock held, since that may unload code.
#include "runtime/src/device/variant_table.hpp"

#include "runtime/src/compile/program.hpp"
#include "runtime/src/memory/access.hpp"

#include <llvm/ADT/STLExtras.h>

namespace kiln::detail {
namespace {

/// Tuning many shapes makes some hundreds of variants of one kernel, which must all fit.
constexpr std::size_t most_retained_variants = 256;
constexpr std::size_t most_evictable_variants = 512;

} // namespace

CompiledKernel VariantTable::Variant::load(const DeviceState& device) const {
  program->executable(device.backend());
  return Access::compiled(program->shared_from_this());
}

VariantTable::Variant VariantTable::add(DeviceState& device, llvm::StringRef key, Function function,
                                        Code code) {
  ProgramLease lease = device.program_for(std::move(function));
  device.add_observer(shared_from_this());
  std::vector<ProgramLease> ended;
  const std::scoped_lock lock(mutex_);
  if (Entry* const earlier = by_key_.lookup(key)) {
    return use(*earlier);
  }
  OnOneDevice& own = by_device_[device.serial()];
  if (own.evictable.size() == most_evictable_variants) {
    const auto oldest = std::ranges::min_element(
        own.evictable, {}, [](const Entry* entry) { return entry->last_use.load(); });
    remove(**oldest, ended);
    own.evictable.erase(oldest);
  }
  if (spare_.empty()) {
    spare_.push_back(&entries_.emplace_back());
  }
  Entry& entry = *spare_.back();
  spare_.pop_back();
  entry.key = key;
  entry.program = std::move(lease);
  entry.code = code;
  by_key_[key] = &entry;
  ++own.added;
  ++additions_;
  if (size_ == Size::Unbounded || own.retained.size() < most_retained_variants) {
    own.retained.push_back(&entry);
    entry.retained_on = device.serial();
  } else {
    own.evictable.push_back(&entry);
  }
  return use(entry);
}

std::int64_t VariantTable::count_added(const DeviceState& device) {
  const std::scoped_lock lock(mutex_);
  return by_device_[device.serial()].added;
}

void VariantTable::forget(std::uint64_t device) {
  std::vector<ProgramLease> ended;
  const std::scoped_lock lock(mutex_);
  if (const auto own = by_device_.extract(device)) {
    for (Entry* entry : llvm::concat<Entry*>(own.mapped().retained, own.mapped().evictable)) {
      remove(*entry, ended);
    }
  }
}

VariantTable::Variant VariantTable::search(const DeviceState& device, llvm::StringRef key) {
  const std::uint32_t hash = llvm::StringMapImpl::hash(key);
  std::atomic<Entry*>& likely = found_by_hash_[hash % found_by_hash_.size()];
  if (Entry* const entry = likely.load(std::memory_order_acquire);
      is_retained_for(entry, device, key)) {
    return use(*entry);
  }
  const std::shared_lock lock(mutex_);
  const auto found = by_key_.find(key, hash);
  if (found == by_key_.end()) {
    return {};
  }
  likely.store(found->getValue(), std::memory_order_release);
  return use(*found->getValue());
}

VariantTable::Variant VariantTable::use(Entry& entry) {
  if (entry.retained_on != 0) {
    last_found_.store(&entry, std::memory_order_release);
    return {.program = entry.program.get(), .code = entry.code};
  }
  entry.last_use.store(additions_, std::memory_order_relaxed);
  return {.program = entry.program.get(), .code = entry.code, .hold = entry.program};
}

void VariantTable::remove(Entry& entry, std::vector<ProgramLease>& ended) {
  entry.retained_on = 0;
  by_key_.erase(entry.key);
  ended.push_back(std::move(entry.program));
  spare_.push_back(&entry);
}

} // namespace kiln::detail

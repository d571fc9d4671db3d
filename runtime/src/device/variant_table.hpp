// The first level of the cache: one kernel's programs on every device, by the bytes of a key.
#pragma once

#include "runtime/src/device/state.hpp"

#include <llvm/ADT/StringMap.h>

#include <array>
#include <list>

namespace kiln::detail {

/// The table lets go of a device's programs when that device closes. It is thread-safe.
///
/// A device's first variants are retained until it closes, so finding one again takes no lock and
/// counts no reference. A bounded table evicts later ones, the least recently used first.
class VariantTable final : public DeviceObserver,
                           public std::enable_shared_from_this<VariantTable> {
public:
  enum class Size : std::uint8_t { Unbounded, Bounded };
  /// A hash of an expansion, for callers that compare it with a later one.
  using Code = std::array<std::uint64_t, 2>;

  /// A variant is valid while its table and its device are.
  struct Variant {
    /// Null if there is none.
    Program* program = nullptr;
    Code code{};
    /// Null if the variant is retained.
    ProgramLease hold{};

    /// Makes it ready to launch.
    [[nodiscard]] CompiledKernel load(const DeviceState& device) const;
  };

  explicit VariantTable(Size size) : size_(size) {}

  /// The key holds the device's serial. It allocates nothing.
  [[nodiscard]] Variant find(const DeviceState& device, llvm::StringRef key) {
    const Entry* last = last_found_.load(std::memory_order_acquire);
    return is_retained_for(last, device, key) ? Variant{last->program.get(), last->code}
                                              : search(device, key);
  }

  /// Makes the key's program, with no lock held. If another thread was first, gives that one's.
  Variant add(DeviceState& device, llvm::StringRef key, Function function, Code code = {});
  /// How many variants have been added for the device, kept or not.
  [[nodiscard]] std::int64_t count_added(const DeviceState& device);

  void forget(std::uint64_t device) override;

private:
  /// Entries are used again but never freed, since `find` reads one with no lock.
  struct Entry {
    /// The device's serial, or 0. While a device is open, its retained entries never change.
    std::atomic<std::uint64_t> retained_on = 0;
    /// The value of `additions_` at its last use.
    std::atomic<std::uint64_t> last_use = 0;
    std::string key;
    ProgramLease program;
    Code code{};
  };

  struct OnOneDevice {
    std::vector<Entry*> retained;
    std::vector<Entry*> evictable;
    std::int64_t added = 0;
  };

  static bool is_retained_for(const Entry* entry, const DeviceState& device, llvm::StringRef key) {
    return entry != nullptr &&
           entry->retained_on.load(std::memory_order_acquire) == device.serial() &&
           entry->key == key;
  }

  Variant search(const DeviceState& device, llvm::StringRef key);
  /// The caller holds the lock, unless the entry is retained.
  Variant use(Entry& entry);
  /// The caller holds the lock.
  void remove(Entry& entry, std::vector<ProgramLease>& ended);

  Size size_;
  std::atomic<const Entry*> last_found_ = nullptr;
  /// The entry that was last found for each value of the low bits of a key's hash.
  std::array<std::atomic<Entry*>, 64> found_by_hash_{};
  SharedMutex mutex_;
  std::list<Entry> entries_;
  std::vector<Entry*> spare_;
  llvm::StringMap<Entry*> by_key_;
  std::map<std::uint64_t, OnOneDevice> by_device_;
  std::uint64_t additions_ = 0;
};

} // namespace kiln::detail

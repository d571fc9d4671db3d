// What only the simulator takes and gives.
#pragma once

#include <kiln/ir/error.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

class Device;

/// The part of `DeviceOptions` that other devices ignore.
struct SimulatorOptions {
  /// Varies the order in which units, planes and cubes run. With 0 they run in order. Unset, it
  /// is `KILN_SIM_SEED`, else 0.
  std::optional<std::uint64_t> seed{};
  /// Whether to keep what `take_access_counts` gives.
  bool count_accesses = false;

  friend bool operator==(const SimulatorOptions&, const SimulatorOptions&) = default;
};

/// How one line of a kernel used memory. An access is one instruction of one plane, which moves
/// at most 16 bytes for each unit.
struct AccessCounts {
  std::string kernel{};
  Location location{};
  /// The accesses to tensors.
  std::int64_t global_accesses = 0;
  /// The accesses to tensors that touch more 32-byte sectors than their bytes would fill.
  std::int64_t uncoalesced_accesses = 0;
  /// The accesses to the cube's own shared memory.
  std::int64_t shared_accesses = 0;
  /// The extra passes that those need because units want different words of one bank.
  std::int64_t bank_conflicts = 0;
};

/// The counts since the last call, in order of kernel, file and line. Throws unless the device is
/// a simulator that was opened with `count_accesses`.
KILN_API std::vector<AccessCounts> take_access_counts(const Device& device);

} // namespace kiln

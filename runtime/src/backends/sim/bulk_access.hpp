// Moves runs of bytes for the instructions that touch more than one vector, or that an agent runs.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"

namespace kiln::detail::sim {

/// One unit's access to one array, for one instruction. An agent's bytes move at once too: any
/// access that could tell the difference is a race.
class BulkAccess {
public:
  /// `actor` is the unit itself, or the agent that it has given the work.
  BulkAccess(Registers& registers, ValueId id, std::size_t unit, UnitId actor, const Array& array);

  /// The offset is from the array's vector 0. False if nothing has written the bytes.
  [[nodiscard]] bool read(std::int64_t offset, std::span<std::byte> to) const;
  void write(std::int64_t offset, std::span<const std::byte> from) const;
  /// Adds each element to the array's, as an atomic would. False if nothing had written one.
  [[nodiscard]] bool add(std::int64_t offset, std::span<const std::byte> from) const;

private:
  void check_order(std::int64_t offset, std::size_t bytes, Touch touch) const;
  /// Whether something has written the bytes. If not, notes the fault.
  [[nodiscard]] bool is_written(std::int64_t offset, std::size_t bytes) const;
  void put(std::int64_t offset, std::span<const std::byte> from) const;

  Registers& registers_;
  Trace trace_;
  UnitId unit_;
  const Array& array_;
};

/// The bytes of one unit's value, the lowest lane first.
void pack_lanes(Registers& registers, ValueId id, std::size_t unit, std::span<std::byte> bytes);
void unpack_lanes(Registers& registers, ValueId id, std::size_t unit,
                  std::span<const std::byte> bytes);

/// Where a vector of a shared array lies in its cube's shared memory.
std::int64_t shared_address(const Code& code, const Array& array, std::int64_t index);

} // namespace kiln::detail::sim

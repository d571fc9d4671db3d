// Finds the memory that an access reaches, and checks that it may.
#pragma once

#include "runtime/src/sim/machine.hpp"

namespace kiln::detail::sim {

/// The vector that one unit accesses.
struct Element {
  const Array* array;
  std::int64_t index;

  [[nodiscard]] std::span<std::byte> bytes() const { return array->vector(index); }
};

/// By unit.
using Targets = std::array<Element, plane_size>;

/// Throws if an active unit's access is out of bounds or misaligned, or is to a cube that may not
/// be running.
Targets locate(Registers& registers, ValueId access, Mask active);

/// Throws unless the other cubes' accesses to the shared memory of a cube come before its end.
void check_visits(ClusterContext& cluster, const CubeContext& cube);

} // namespace kiln::detail::sim

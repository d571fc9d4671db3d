// Finds the memory that an access reaches, and checks that it may.
#pragma once

#include "ir/src/ops/geometry.hpp"
#include "runtime/src/backends/sim/machine.hpp"

namespace kiln::detail::sim {

/// The vector that one unit accesses.
struct Element {
  const Array* array;
  std::int64_t index;

  [[nodiscard]] std::span<std::byte> bytes() const { return array->vector(index); }
};

/// By unit.
using Targets = std::array<Element, plane_size>;

/// Throws if an active unit's access is out of bounds or misaligned, writes a gap of a view, or is
/// to a cube that may not be running.
Targets locate(Registers& registers, ValueId access, Mask active, Subscript subscript = {});

/// The cube of the cluster with this rank. Throws if there is none, or it may not be running.
CubeContext& find_cube(Registers& registers, ValueId access, std::size_t unit, Scalar rank);

/// Throws if the kernel starts early, and the unit may not touch a tensor yet.
void require_turn(Registers& registers, ValueId access, std::size_t unit);

/// Throws unless TMA's and the other cubes' accesses to the shared memory of a cube come before its
/// end.
void check_visits(ClusterContext& cluster, const CubeContext& cube);

} // namespace kiln::detail::sim

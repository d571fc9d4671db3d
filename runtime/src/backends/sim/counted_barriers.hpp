// Barriers that count those who come: mbarriers, and named barriers.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"

namespace kiln::detail::sim {

/// An `mbarrier_init` or an `mbarrier_arrive`.
void run_mbarrier(Registers& registers, ValueId id, Mask active);

/// The mbarrier of `host` that a unit's `tma_load` reports to.
MbarrierState& mbarrier_of_load(Registers& registers, ValueId id, std::size_t unit,
                                CubeContext& host);
/// Counts that load's bytes.
void land_bytes(Registers& registers, ValueId id, std::size_t unit, MbarrierState& mbarrier,
                std::int64_t bytes);

/// A whole plane comes to a named barrier.
void arrive_by_name(Registers& registers, ValueId id);

/// The active units that may go past an `mbarrier_wait`, or a `named_barrier` that they came to.
Mask poll_barrier(Registers& registers, ValueId id, Mask active);

/// Why a unit will never go past an `mbarrier_wait` or a `named_barrier`.
struct StallReason {
  std::string text;
  /// If the fault is that of a byte count, other units wait only in consequence.
  bool is_about_bytes = false;
};
StallReason explain_wait(Registers& registers, ValueId id, std::size_t unit);

} // namespace kiln::detail::sim

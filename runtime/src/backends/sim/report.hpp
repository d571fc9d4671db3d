// The words of the simulator's reports.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"
#include "runtime/src/device/array_names.hpp"

namespace kiln::detail::sim {

/// "unit 3 of cube 1".
std::string name_unit(const GridContext& grid, UnitId unit);

/// What is wrong at an instruction's line.
Error kernel_fault(const GridContext& grid, ValueId id, std::string_view what);
/// What one unit does wrong there.
Error unit_fault(const GridContext& grid, ValueId id, UnitId unit, std::string_view what);

/// One vector of an array.
struct ArrayElement {
  ValueId array;
  std::int64_t index;
};

/// A unit reads a vector that has no value.
Error unwritten_fault(const GridContext& grid, ValueId access, UnitId unit, ArrayElement touched);
/// An access races with an earlier one. `ordering` is that of the later one's cluster.
Error race_fault(const GridContext& grid, const Ordering& ordering, const Probe& later,
                 ArrayElement touched, const Trace& earlier);
/// TMA or a `wgmma` comes to what a unit wrote, with no proxy fence between.
Error unfenced_fault(const GridContext& grid, const Probe& later, ArrayElement touched,
                     const Trace& earlier);

/// "the tma_load at gemm.cpp:12".
std::string name_instruction(const Function& function, ValueId id);

} // namespace kiln::detail::sim

// The words of the simulator's reports.
#pragma once

#include "runtime/src/array_names.hpp"
#include "runtime/src/sim/machine.hpp"

namespace kiln::detail::sim {

/// "unit 3 of cube 1".
std::string name_unit(const GridContext& grid, UnitId unit);

/// What is wrong at an instruction's line.
Error kernel_fault(const GridContext& grid, ValueId id, std::string_view what);
/// What one unit does wrong there.
Error unit_fault(const GridContext& grid, ValueId id, UnitId unit, std::string_view what);

/// A unit reads the vector `index` of its array, which has no value.
Error unwritten_fault(const GridContext& grid, ValueId access, UnitId unit, std::int64_t index);
/// An access to the vector `index` of its array races with an earlier one. `ordering` is that of
/// the later one's cluster.
Error race_fault(const GridContext& grid, const Ordering& ordering, const Trace& later,
                 std::int64_t index, const Trace& earlier);

} // namespace kiln::detail::sim

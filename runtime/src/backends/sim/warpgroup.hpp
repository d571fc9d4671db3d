// What four planes do as one: `wgmma`, its fences and waits, and register budgets.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"

namespace kiln::detail::sim {

inline constexpr std::size_t planes_per_warpgroup = 4;

/// Runs one plane's share of an instruction that all four have reached. False if it read what
/// nothing had written.
bool run_in_warpgroup(Registers& registers, ValueId id);

/// Throws if the instruction `id` touches an accumulator while a `wgmma` may be adding to it.
void touch_accumulator(Registers& registers, ValueId id, ValueId array, Mask active);

/// Throws if the budgets of a cube that has ended were more than it had.
void check_budgets(const GridContext& grid, const CubeContext& cube);

} // namespace kiln::detail::sim

// Lets a device that has only its bundles try one plan after another, at the cost of no exception.
//
// What is being tried is the thread's state, so that a plan's launches need no second form.
#pragma once

#include <kiln/runtime/device.hpp>

#include <llvm/ADT/STLFunctionalExtras.h>

namespace kiln::detail {

class Program;

using Launches = llvm::function_ref<void()>;

/// Runs `work`, and gives the first kernel that it launches and no bundle has, or null. That launch
/// is skipped, with all that follow it.
[[nodiscard]] std::shared_ptr<Program> attempt(Launches work);

/// Ends the attempt that is under way with this kernel, or if there is none, throws.
void report_missing(Program& program, Location at = {});

/// For work of several kernels: launches them all, or if the bundles lack one, none.
void launch_together(const Device& device, Launches work);

/// Whether a launch of this program should be queued. The launch path asks.
[[nodiscard]] bool admit_launch(Program& program, Location at);

/// Runs `work`, whose kernels are those of a general plan: each has one variant for every index
/// width and for arguments that overlap or do not.
void as_general_plan(Launches work);
[[nodiscard]] bool is_in_general_plan();

} // namespace kiln::detail

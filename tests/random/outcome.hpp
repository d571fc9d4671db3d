// Runs random kernels, and compares what they leave in their tensors.
#pragma once

#include "tests/random/random_kernel.hpp"

#include <kiln/runtime/stream.hpp>

namespace kiln::test {

/// The device that `KILN_DEVICE` names. If it is absent, the program exits as skipped.
Device open_or_exit();

/// The bytes of each of a kernel's tensors after its launch.
using Outcome = std::vector<Bytes>;

/// Simulates a form of the kernel just as it is, with no further pass.
Outcome simulate(const RandomKernel& kernel, const detail::Function& function,
                 std::uint64_t schedule_seed = 0);

/// Simulates what a form of the kernel means. If it is checked, that has 64-bit indices.
Outcome simulate_meaning(const RandomKernel& kernel, detail::Function function,
                         std::uint64_t schedule_seed = 0);

/// Launches the kernel as any other would be, passes and all.
Outcome launch(const RandomKernel& kernel, const Stream& stream);

/// Empty if the two agree but for the bits of NaNs. Otherwise it tells of the first value to
/// differ, with its operation and operands.
std::string first_difference(const RandomKernel& kernel, const Outcome& expected,
                             const Outcome& actual);

} // namespace kiln::test

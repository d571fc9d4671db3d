// The simulator: an interpreter of the IR that models a GPU, and names the line of a fault.
#pragma once

#include "runtime/src/device/backend.hpp"

#include <kiln/runtime/allocator.hpp>
#include <kiln/runtime/simulator.hpp>

namespace kiln::detail::sim {

std::shared_ptr<Backend> open(const Target& target, const SimulatorOptions& options,
                              std::shared_ptr<Allocator> allocator = {});

} // namespace kiln::detail::sim

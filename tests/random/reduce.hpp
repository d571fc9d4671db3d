// Shrinks a kernel that shows a fault to the few instructions that the fault needs.
#pragma once

#include "ir/src/function.hpp"

#include <functional>

namespace kiln::test {

/// Several threads call it at once. If it throws, the function does not show the fault.
using ShowsFault = std::function<bool(const detail::Function&)>;

/// A function that still shows the fault, and from which no one instruction can be taken.
detail::Function reduce(detail::Function function, const ShowsFault& shows_fault);

} // namespace kiln::test

// A hash of what a function computes.
#pragma once

#include "ir/src/function.hpp"

#include <array>

namespace kiln::detail {

/// A hash of an expansion that no pass has changed: its instructions, results, name and strictness.
/// C++ lines are no part of it.
std::array<std::uint64_t, 2> fingerprint_of(const Function& function);

} // namespace kiln::detail

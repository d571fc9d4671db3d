// The algebra that holds for every value, NaN and -0 included.
#pragma once

#include "ir/src/function.hpp"

#include <optional>

namespace kiln::detail {

/// An earlier value that has the instruction's type and always equals its result.
std::optional<ValueId> equivalent(const Function& function, const Instruction& instruction);

} // namespace kiln::detail

// The text form of the IR.
#pragma once

#include "ir/src/function.hpp"

#include <string>

namespace kiln::detail {

/// The function as `.kir` text. It holds all that decides the generated code, and no locations.
std::string print(const Function& function);

} // namespace kiln::detail

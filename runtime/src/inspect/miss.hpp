// Tells why a kernel had to be expanded.
#pragma once

#include "runtime/src/compile/program.hpp"

#include <memory>
#include <span>
#include <string>

namespace kiln::detail {

/// How `program` differs from the nearest of a device's `earlier` ones that has its name.
std::string explain_miss(const Program& program, std::span<const std::shared_ptr<Program>> earlier);

} // namespace kiln::detail

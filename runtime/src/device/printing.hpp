// What a `print` writes, on the devices that run on the host.
#pragma once

#include "ir/src/function.hpp"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace kiln::detail {

/// One unit's line. `next_lane(operand, lane)` gives bits, and is called for each in order.
std::string printed_line(const Function& function, const Instruction& print,
                         llvm::function_ref<std::uint64_t(ValueId, int)> next_lane);

void write_printed(const std::string& lines);

} // namespace kiln::detail

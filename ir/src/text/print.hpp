// The text form of the IR.
#pragma once

#include "ir/src/ops/op_table.hpp"

#include <string>

namespace kiln::detail {

/// The function as `.kir` text. It holds all that decides the generated code, and no locations.
std::string print(const Function& function);

/// How many of an operation's blocks stand in the text even if they are empty.
constexpr std::size_t blocks_always_written(const OpInfo& row) {
  return row.blocks == 0 || is_ptx(row.op) ? 0 : 1;
}

} // namespace kiln::detail

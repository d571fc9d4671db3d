// The parts of an instruction's text that mean the same wherever they stand.
#pragma once

#include "ir/src/ops/op_table.hpp"
#include "ir/src/text/lexer.hpp"

#include <vector>

namespace kiln::detail {

/// Reads an operation's name.
const OpInfo& parse_op(Lexer& lexer);

/// Reads `f32`, `f16x8` or `shared<f32x4>`.
Type parse_type(Lexer& lexer);

/// Reads `name=value` pairs in any order, and gives the values in the order of the row.
/// A missing one is blamed on `op_name`.
std::vector<std::int64_t> parse_attributes(Lexer& lexer, const OpInfo& row, const Token& op_name);

} // namespace kiln::detail

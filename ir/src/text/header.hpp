// What stands before a kernel's body in `.kir` text: the format's version, and the header.
#pragma once

#include "ir/src/function.hpp"
#include "ir/src/text/lexer.hpp"

#include <string>

namespace kiln::detail {

/// What a text holds.
enum class TextKind : std::uint8_t { Kernel, Function };

/// Two lines, with no end to the second.
std::string print_header(const FunctionHeader& header);

/// Reads up to the body's opening brace. Fields that the text leaves out get their defaults.
FunctionHeader parse_header(Lexer& lexer, TextKind kind);

} // namespace kiln::detail

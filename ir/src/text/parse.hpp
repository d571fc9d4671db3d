// Reads the text form of the IR. docs/kir.md gives its grammar.
#pragma once

#include "ir/src/text/header.hpp"

#include <string_view>

namespace kiln::detail {

/// Room for about 400,000 instructions, as the printer writes them.
inline constexpr std::size_t max_text_bytes = std::size_t{16} << 20;

/// The function that `text` describes. It has met every check of the Builder and the verifier, so
/// the text may come from anywhere. Each instruction's location is its line in `file`.
Function parse(std::string_view text, std::string_view file, TextKind kind = TextKind::Kernel);

} // namespace kiln::detail

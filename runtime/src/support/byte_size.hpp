// Sizes as people type them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace kiln::detail {

/// Reads "1000", "500M", "2GiB" or "1.5 gb". K and KiB are 1024, and KB is 1000; so on up to T.
/// Gives nothing for any other text, or a size of 2^63 or more.
std::optional<std::uint64_t> parse_byte_size(std::string_view text);

} // namespace kiln::detail

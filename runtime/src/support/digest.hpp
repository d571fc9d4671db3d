// The hash behind cache keys and checksums.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace kiln::detail {

inline constexpr std::size_t digest_length = 32;

/// 128 bits of BLAKE3, in hexadecimal. Moving a byte from one part to the next changes it.
std::string digest(std::initializer_list<std::string_view> parts);

} // namespace kiln::detail

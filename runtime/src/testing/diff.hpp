// Shows how one generated text differs from another.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kiln::detail {

/// The changes that turn `before` into `after`, in the style of a unified diff. One new instruction
/// renumbers every later value, so lines that differ only in those numbers count as the same,
/// unless nothing else differs.
std::string diff(std::span<const std::string_view> before, std::span<const std::string_view> after);

} // namespace kiln::detail

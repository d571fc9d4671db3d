// Shows how one generated text differs from another.
#pragma once

#include <kiln/ir/error.hpp>

#include <span>
#include <string>
#include <string_view>

namespace kiln::detail {

/// The changes that turn `before` into `after`, in the style of a unified diff. One new instruction
/// renumbers every later value, so lines that differ only in those numbers count as the same,
/// unless nothing else differs. Each added line is followed by its entry in `origins`.
std::string diff(std::span<const std::string_view> before, std::span<const std::string_view> after,
                 std::span<const Location> origins);

} // namespace kiln::detail

// A filter's window in the terms of TMA's im2col mode, and the limits of that mode.
#pragma once

#include <kiln/ir/window.hpp>

#include <span>
#include <string>

namespace kiln::detail {

inline constexpr std::size_t max_window_axes = 3;

/// How far the last tap lies from the first.
constexpr std::int64_t last_offset(const WindowAxis& axis) {
  return (axis.filter - 1) * axis.dilation;
}

/// Where the first tap starts, counted from the input's first element.
constexpr std::int64_t lower_corner(const WindowAxis& axis) { return -axis.padding_before; }

/// The furthest that the first tap may go, counted from the input's last element.
constexpr std::int64_t upper_corner(const WindowAxis& axis) {
  return axis.padding_after - last_offset(axis);
}

/// The output positions for an input of this extent: 0 if the filter does not fit.
constexpr std::int64_t output_extent(const WindowAxis& axis, std::int64_t input) {
  const std::int64_t starts = input + upper_corner(axis) - lower_corner(axis);
  return starts > 0 ? ((starts - 1) / axis.stride) + 1 : 0;
}

/// The rule of TMA's that the window breaks, or nothing. The functions above cannot overflow for a
/// window that breaks none.
std::string obstacle_to_window(std::span<const WindowAxis> window);

} // namespace kiln::detail

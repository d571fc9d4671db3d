// A map has 16 bits for each corner and a load as many for its offsets. The axes share them.
#include "ir/src/ops/window.hpp"

#include <fmt/core.h>

namespace kiln::detail {
namespace {

constexpr std::size_t shared_bits = 16;
constexpr std::int64_t max_stride = 8;

/// `values` is how many numbers the axis's share of the bits can hold.
std::string obstacle_to_axis(const WindowAxis& axis, std::int64_t values) {
  if (axis.filter < 1 || axis.dilation < 1) {
    return fmt::format("the filter and the dilation must be 1 or more, not {} and {}", axis.filter,
                       axis.dilation);
  }
  if (axis.stride < 1 || axis.stride > max_stride) {
    return fmt::format("the stride must be from 1 to {}, not {}", max_stride, axis.stride);
  }
  if (axis.filter - 1 > (values - 1) / axis.dilation) {
    return fmt::format("the filter may span {} elements, and {} taps that are {} apart span more",
                       values, axis.filter, axis.dilation);
  }
  const std::int64_t half = values / 2; // Corners are signed.
  if (axis.padding_before <= -half || axis.padding_before > half) {
    return fmt::format("the padding before must be from {} to {}, not {}", 1 - half, half,
                       axis.padding_before);
  }
  const std::int64_t least = last_offset(axis) - half;
  if (axis.padding_after < least || axis.padding_after >= least + values) {
    return fmt::format("with this filter the padding after must be from {} to {}, not {}", least,
                       least + values - 1, axis.padding_after);
  }
  return {};
}

} // namespace

std::string obstacle_to_window(std::span<const WindowAxis> window) {
  if (window.empty() || window.size() > max_window_axes) {
    return fmt::format("a window has 1 to {} axes, not {}", max_window_axes, window.size());
  }
  const std::int64_t values = std::int64_t{1} << (shared_bits / window.size());
  for (std::size_t i = 0; i < window.size(); ++i) {
    if (const std::string obstacle = obstacle_to_axis(window[i], values); !obstacle.empty()) {
      return fmt::format("along axis {} of a {}-D window, {}", i, window.size(), obstacle);
    }
  }
  return {};
}

} // namespace kiln::detail

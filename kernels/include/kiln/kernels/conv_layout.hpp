// Where the channels stand among the axes of a convolution's tensors.
#pragma once

#include <kiln/ir/export.hpp>

#include <cstdint>
#include <string_view>

namespace kiln::ops {

/// It orders the extents of a shape. The strides, and so the order in memory, may be any.
enum class ConvLayout : std::uint8_t {
  ChannelsFirst, ///< The input is [N, C, H, W], and the weights [K, C / groups, R, S].
  ChannelsLast,  ///< The input is [N, H, W, C], and the weights [K, R, S, C / groups].
};

/// From "nchw" or "nhwc". Throws for any other name.
KILN_API ConvLayout conv_layout_named(std::string_view name);

} // namespace kiln::ops

// Where the channels stand among the axes of a convolution's tensors.
#pragma once

#include <cstdint>

namespace kiln::ops {

/// A layout orders the extents of a shape. The strides, and so the order in memory, may be any.
enum class ConvLayout : std::uint8_t {
  ChannelsFirst, ///< The input is [N, C, H, W], and the weights [K, C / groups, R, S].
  ChannelsLast,  ///< The input is [N, H, W, C], and the weights [K, R, S, C / groups].
};

} // namespace kiln::ops

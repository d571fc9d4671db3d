// A convolution's shapes and window, once they have been checked.
#pragma once

#include "kernels/src/matmul/problem.hpp"

#include <kiln/frontend/im2col_map.hpp>
#include <kiln/kernels/conv.hpp>

namespace kiln::detail::conv {

/// The filter's geometry along each spatial axis, outermost first.
using Window = std::vector<WindowAxis>;

/// The most spatial axes.
inline constexpr int most_axes = 3;

/// "first" or "last", for errors.
std::string_view place_of_channels(ops::ConvLayout layout);

/// The view of a tensor, or the shape, whose last axis is the channels.
template <class T> T with_channels_last(const T& given, ops::ConvLayout layout) {
  return layout == ops::ConvLayout::ChannelsLast ? given : matmul::moved(given, 1, -1);
}
/// The way back.
template <class T> T in_layout(const T& given, ops::ConvLayout layout) {
  return layout == ops::ConvLayout::ChannelsLast ? given : matmul::moved(given, -1, 1);
}

/// Throws unless the weights and the options suit each other.
Window window_of(const Tensor& weights, const ops::ConvOptions& options);

/// The shape of the result, with its channels last. Throws unless the input suits the rest.
Dims result_shape(const Tensor& x, const Tensor& weights, const Window& window,
                  const ops::ConvOptions& options);

/// The positions of the filter.
std::int64_t tap_count(const Window& window);

/// The input's positions from the first to the last that so many outputs see.
inline std::int64_t positions_under(const WindowAxis& along, int outputs) {
  return ((outputs - 1) * along.stride) + ((along.filter - 1) * along.dilation) + 1;
}

/// The outputs over so many of the input's positions, which the filter must fit once they are
/// padded.
inline std::int64_t outputs_over(const WindowAxis& along, std::int64_t positions) {
  const std::int64_t padded = positions + along.padding_before + along.padding_after;
  return ((padded - positions_under(along, 1)) / along.stride) + 1;
}

/// Whether each pixel of the result comes from the same pixel of the input alone.
bool is_pointwise(const Window& window);

} // namespace kiln::detail::conv

// Refuses what PyTorch refuses, and says it with the caller's own shapes.
#include "kernels/src/conv/geometry.hpp"

#include "kernels/src/common/throw_error.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/runtime/layout.hpp>

#include <algorithm>

namespace kiln::detail::conv {
namespace {

constexpr ErrorKind bad_argument = ErrorKind::InvalidArgument;

/// The largest stride, padding or dilation. With no more, no coordinate overflows a 32-bit index.
constexpr std::int64_t largest_step = std::int64_t{1} << 20;

std::int64_t setting(std::string_view name, const Dims& values, int axis, int axes,
                     std::int64_t least) {
  if (values.size() != 1 && values.size() != axes) {
    throw_error(bad_argument,
                "conv cannot take a {} of {} for {} spatial {}; give one number, or one for each",
                name, to_string(values), axes, axes == 1 ? "axis" : "axes");
  }
  const std::int64_t value = values[values.size() == 1 ? 0 : axis];
  if (value < least || value > largest_step) {
    throw_error(bad_argument, "conv cannot take a {} of {}; make each number from {} to {}", name,
                to_string(values), least, largest_step);
  }
  return value;
}

void check_weights(const Tensor& weights, std::int64_t groups) {
  if (weights.rank() < 3 || weights.rank() > 2 + most_axes) {
    throw_error(
        bad_argument,
        "conv cannot take the weights {}; give them 1 to 3 spatial axes, and two for channels",
        describe(weights));
  }
  const StorageType dtype = weights.dtype();
  if (dtype != f16 && dtype != bf16 && dtype != f32 && dtype != f64) {
    throw_error(bad_argument, "conv cannot take the weights {}; give them f16, bf16, f32 or f64",
                describe(weights));
  }
  if (groups < 1) {
    throw_error(bad_argument, "conv cannot take {} groups; give it 1 or more", groups);
  }
  if (weights.shape()[0] % groups != 0) {
    throw_error(
        bad_argument,
        "conv cannot split the {} output channels of the weights {} into {} groups; make them a "
        "multiple of the groups",
        weights.shape()[0], describe(weights), groups);
  }
}

} // namespace

std::string_view place_of_channels(ops::ConvLayout layout) {
  return layout == ops::ConvLayout::ChannelsLast ? "last" : "first";
}

Window window_of(const Tensor& weights, const ops::ConvOptions& options) {
  if (options.layout != ops::ConvLayout::ChannelsFirst &&
      options.layout != ops::ConvLayout::ChannelsLast) {
    throw_error(bad_argument, "conv has no layout {}; give it ChannelsFirst or ChannelsLast",
                static_cast<int>(options.layout));
  }
  check_weights(weights, options.groups);
  const Dims shape = with_channels_last(weights.shape(), options.layout);
  const int axes = shape.size() - 2;
  Window window;
  for (int axis = 0; axis < axes; ++axis) {
    if (shape[axis + 1] == 0) {
      throw_error(bad_argument,
                  "conv cannot take the weights {}, whose filter is empty; give it a tap",
                  describe(weights));
    }
    window.push_back(
        {.filter = shape[axis + 1],
         .stride = setting("stride", options.stride, axis, axes, 1),
         .dilation = setting("dilation", options.dilation, axis, axes, 1),
         .padding_before = setting("padding", options.padding, axis, axes, 0),
         .padding_after = setting("padding_after", options.padding_after.value_or(options.padding),
                                  axis, axes, 0)});
  }
  return window;
}

Dims result_shape(const Tensor& x, const Tensor& weights, const Window& window,
                  const ops::ConvOptions& options) {
  const auto refuse = [&](const std::string& reason) {
    throw_error(bad_argument, "conv cannot apply the weights {} to {}, with channels {}: {}",
                describe(weights), describe(x), place_of_channels(options.layout), reason);
  };
  if (x.dtype() != weights.dtype()) {
    refuse("their dtypes differ; cast one of them");
  }
  if (x.rank() != weights.rank()) {
    refuse(fmt::format("the input needs {} axes too, and the first is the batch", weights.rank()));
  }
  Dims shape = with_channels_last(x.shape(), options.layout);
  if (shape[-1] % options.groups != 0) {
    refuse(fmt::format("{} groups do not divide the input's {} channels; make those a multiple",
                       options.groups, shape[-1]));
  }
  if (const std::int64_t taken = with_channels_last(weights.shape(), options.layout)[-1];
      shape[-1] / options.groups != taken) {
    refuse(fmt::format("the weights take {} channels, and the input has {}{}; make them agree",
                       taken, shape[-1] / options.groups,
                       options.groups == 1 ? ""
                                           : fmt::format(" in each of {} groups", options.groups)));
  }
  int axis = 1;
  for (const WindowAxis& along : window) {
    const std::int64_t padded = shape[axis] + along.padding_before + along.padding_after;
    if (padded == 0 || along.filter - 1 > (padded - 1) / along.dilation) {
      refuse(
          fmt::format("a filter of {} with a dilation of {} is larger than the padded input's {} "
                      "along spatial axis {}; pad it more",
                      along.filter, along.dilation, padded, axis - 1));
    }
    shape[axis] = outputs_over(along, shape[axis]);
    ++axis;
  }
  shape[-1] = weights.shape()[0];
  return shape;
}

std::int64_t tap_count(const Window& window) {
  std::int64_t taps = 1;
  for (const WindowAxis& along : window) {
    taps *= along.filter;
  }
  return taps;
}

bool is_pointwise(const Window& window) {
  return std::ranges::all_of(window, [](const WindowAxis& along) {
    return along == WindowAxis{.dilation = along.dilation};
  });
}

} // namespace kiln::detail::conv

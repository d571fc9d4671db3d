// Checks a convolution's shapes as PyTorch does, and makes the views that its routines take.
#include "kernels/src/conv/problem.hpp"

#include "kernels/src/common/throw_error.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/runtime/layout.hpp>

#include <llvm/ADT/STLExtras.h>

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

/// Cuts the last axis into so many parts, which a new first axis counts.
Tensor split_channels(const Tensor& tensor, std::int64_t parts) {
  const Tensor longer = matmul::with_axis(tensor, 0);
  Dims shape = longer.shape();
  Dims strides = longer.strides();
  shape[0] = parts;
  shape[-1] /= parts;
  strides[0] = shape[-1] * strides[-1];
  return tensor.view(shape, strides);
}

/// Coalesces the axes between the first and the last. At least one of them stays.
SharedAxes coalesce_middle(const Dims& shape, std::span<const Dims> strides) {
  SharedAxes axes = shared_axes(shape, strides);
  const SharedAxes middle = coalesce(std::span(axes).subspan(1, axes.size() - 2));
  axes.erase(axes.begin() + (middle.empty() ? 2 : 1), axes.end() - 1);
  axes.insert(axes.end() - 1, middle.begin(), middle.end());
  return axes;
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

Packing aligned_packing(const Tensor& tensor, std::int64_t groups, int bytes) {
  return {groups, round_up(tensor.shape(-1) / groups, bytes / bytes_of(1, tensor.dtype()))};
}

std::optional<Tensor> already_packed(const Tensor& tensor, GapContents gaps,
                                     const Packing& packing) {
  const std::int64_t prepared = aligned_packing(tensor).channels;
  if (gaps != GapContents::Zeros || packing.channels > prepared ||
      (packing.is_dense && packing.channels != prepared)) {
    return std::nullopt;
  }
  Dims shape = tensor.shape();
  Dims strides = tensor.strides();
  shape[-1] = packing.groups * packing.channels;
  strides[-1] = 1; // A view of one channel may have any.
  return tensor.view(shape, strides);
}

std::int64_t Problem::pixels() const {
  std::int64_t count = 1;
  for (int axis = 0; axis < result.out.rank() - 1; ++axis) {
    count *= result.out.shape()[axis];
  }
  return count;
}

matmul::Destination Problem::in_batches(std::int64_t batches) const {
  matmul::Destination destination = result;
  for (Tensor* tensor : destination.tensors()) {
    *tensor = split_channels(*tensor, batches);
  }
  destination.row_axes = destination.out.rank() - 2;
  return destination;
}

matmul::Destination Problem::merged(std::int64_t batches) const {
  matmul::Destination destination = in_batches(batches);
  const llvm::SmallVector<Tensor*> tensors = destination.tensors();
  const SharedAxes axes = coalesce_middle(destination.out.shape(), matmul::all_strides(tensors));
  destination.row_axes = static_cast<int>(axes.size()) - 2;
  for (const auto [i, tensor] : llvm::enumerate(tensors)) {
    *tensor = tensor->view(shape_of(axes), strides_of(axes, i));
  }
  return destination;
}

std::optional<Tensor> Problem::weights_by_tap() const {
  const SharedAxes axes = coalesce_middle(weights.shape(), {&weights.strides(), 1});
  if (axes.size() > 3) {
    return std::nullopt;
  }
  const Tensor flat = weights.view(shape_of(axes), strides_of(axes, 0));
  const Dims& strides = flat.strides();
  if (groups == 1) {
    return flat.permute({1, 0, 2});
  }
  return flat.view({groups, flat.shape()[1], group_outputs(), group_inputs()},
                   {group_outputs() * strides[0], strides[1], strides[0], strides[2]});
}

std::optional<Tensor> Problem::weights_by_row() const {
  const SharedAxes all = shared_axes(weights.shape(), {&weights.strides(), 1});
  const SharedAxes row = coalesce(std::span(all).subspan(1));
  const std::int64_t depth = element_count(shape_of(row));
  if (row.size() > 1 && depth > 0) {
    return std::nullopt;
  }
  const std::int64_t pitch = weights.strides()[0];
  return weights.view({groups, group_outputs(), depth},
                      {group_outputs() * pitch, pitch, row.empty() ? 1 : row.back().strides[0]});
}

Problem Problem::with_wide_taps() const {
  const WindowAxis& last = window.back();
  const auto is_dense = [](const Tensor& tensor) {
    return tensor.size() > 0 && tensor.strides()[-2] == tensor.shape(-1) * tensor.strides()[-1];
  };
  if (last.filter == 1 || last != WindowAxis{.filter = last.filter, .stride = last.filter} ||
      groups > 1 || !is_dense(x) || !is_dense(weights)) {
    return *this;
  }
  Problem wide = *this;
  for (Tensor* tensor : {&wide.x, &wide.weights}) {
    Dims shape = tensor->shape();
    Dims strides = tensor->strides();
    shape[-2] /= last.filter;
    shape[-1] *= last.filter;
    strides[-2] *= last.filter;
    *tensor = tensor->view(shape, strides);
  }
  wide.window.back() = {};
  wide.weight_gaps = GapContents::Unknown;
  return wide;
}

Problem Problem::resized(const Stream& stream, Dims shape) const {
  Problem other = *this;
  other.x = matmul::resized(stream, x, shape, result.row_axes);
  for (int axis = 1; axis <= result.row_axes; ++axis) {
    shape[axis] = outputs_over(window[axis - 1], shape[axis]);
  }
  shape[-1] = weights.shape(0);
  other.result = matmul::resized(stream, result, shape);
  return other;
}

Problem Problem::padded() const {
  Problem longer = *this;
  llvm::SmallVector<Tensor*> tensors = longer.result.tensors();
  tensors.append({&longer.x, &longer.weights});
  while (std::ssize(longer.window) < most_axes) {
    longer.window.insert(longer.window.begin(), WindowAxis{});
    for (Tensor* tensor : tensors) {
      *tensor = matmul::with_axis(*tensor, 1);
    }
  }
  return longer;
}

matmul::Problem Problem::as_matmul(const Target& target) const {
  Tensor right = split_channels(weights.view({group_inputs(), weights.shape()[0]},
                                             {weights.strides()[-1], weights.strides()[0]}),
                                groups);
  while (right.rank() <= x.rank()) {
    right = matmul::with_axis(right, 1);
  }
  matmul::Destination destination = in_batches(groups);
  destination.row_axes = 1; // The others count as batch axes, until they are merged.
  matmul::Problem product(split_channels(x, groups), right, std::move(destination), constraints);
  // With their zeros, prepared weights are what the matmul's own repacking would give.
  product.b = already_packed(product.b, weight_gaps, aligned_packing(weights)).value_or(product.b);
  return oriented(target, product);
}

} // namespace kiln::detail::conv

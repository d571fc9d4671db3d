// The views of a convolution's tensors that its routines take, and its other sizes.
#include "kernels/src/conv/problem.hpp"

#include "kernels/src/map/broadcast_layout.hpp"

#include <llvm/ADT/STLExtras.h>

#include <numeric>

namespace kiln::detail::conv {
namespace {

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

std::int64_t tap_count(const Window& window) {
  return std::transform_reduce(window.begin(), window.end(), std::int64_t{1}, std::multiplies{},
                               std::mem_fn(&WindowAxis::filter));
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
  const Dims& shape = result.out.shape();
  return std::accumulate(shape.begin(), shape.end() - 1, std::int64_t{1}, std::multiplies{});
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

void Problem::for_each_size(const Stream& stream,
                            llvm::function_ref<void(const Problem&)> visit) const {
  const auto in_batches_of = [&](Dims input) {
    Dims output = input;
    output[-1] = weights.shape(0);
    auto elements = static_cast<double>(std::max(input[-1], output[-1]));
    for (int axis = 1; axis <= result.row_axes; ++axis) {
      output[axis] = outputs_over(window[axis - 1], input[axis]);
      elements *= static_cast<double>(std::max(input[axis], output[axis]));
    }
    Problem other = *this;
    for (std::int64_t images = 1;
         elements * static_cast<double>(images) <= matmul::most_resized_elements;
         images *= images == 1 ? 2 : 4) {
      input[0] = output[0] = images;
      other.x = matmul::resized(stream, x, input, result.row_axes);
      other.result = matmul::resized(stream, result, output);
      visit(other);
    }
  };
  in_batches_of(x.shape());
  Dims previous = x.shape();
  // Two sides for each power of two, and the next two after each, for the lesser alignments.
  for (std::int64_t side = 2; side <= matmul::most_resized_elements;
       side += side < 8 || side % 4 < 2 ? 1 : (power_below(side) / 2) - 2) {
    Dims input = x.shape();
    for (int axis = 1; axis <= result.row_axes; ++axis) {
      const WindowAxis& along = window[axis - 1];
      const std::int64_t margin =
          positions_under(along, 1) - 1 - along.padding_before - along.padding_after;
      input[axis] = input[axis] == 1 ? 1 : (side * along.stride) + std::max(margin, 0L);
    }
    if (std::exchange(previous, input) != input) {
      in_batches_of(input);
    }
  }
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
  const Tensor matrix = weights.view({group_inputs(), weights.shape()[0]},
                                     {weights.strides()[-1], weights.strides()[0]});
  const Tensor right = split_channels(with_rank(matrix, x.rank()), groups);
  matmul::Destination destination = in_batches(groups);
  destination.row_axes = 1; // The others count as batch axes, until they are merged.
  matmul::Problem product(split_channels(x, groups), right, std::move(destination), constraints);
  // With their zeros, prepared weights are what the matmul's own repacking would give.
  product.b = already_packed(product.b, weight_gaps, aligned_packing(weights)).value_or(product.b);
  return oriented(target, product);
}

} // namespace kiln::detail::conv

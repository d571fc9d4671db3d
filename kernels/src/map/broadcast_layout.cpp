// Merges axes, classifies each operand, and makes the arguments of a kernel's reader.
#include "kernels/src/map/broadcast_layout.hpp"

#include "kernels/src/common/throw_error.hpp"

#include <kiln/runtime/layout.hpp>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

namespace kiln::detail {
namespace {

template <class Tensors>
auto all_tensors(std::span<const TensorOrScalar> inputs, const Tensors& outputs) {
  llvm::SmallVector<const Tensor*, 8> tensors(llvm::make_pointer_range(outputs));
  for (const TensorOrScalar& input : inputs) {
    if (const auto* tensor = std::get_if<Tensor>(&input)) {
      tensors.push_back(tensor);
    }
  }
  return tensors;
}

bool moves_vectors(Transfer transfer) {
  return transfer == Transfer::Dense || transfer == Transfer::Vectors;
}

/// A view as a kernel subscripts it, and its tail.
std::pair<Tensor, std::optional<Tensor>> as_subscripted(const Tensor& view, Transfer transfer,
                                                        int lanes) {
  if (transfer != Transfer::Dense) {
    return {view.vectorized(transfer == Transfer::Vectors ? lanes : 1), std::nullopt};
  }
  const std::int64_t whole = in_vectors(view.size(), lanes) * lanes;
  return {view.view({whole}, {1}).vectorized(lanes),
          whole == view.size() ? std::nullopt
                               : std::optional(view.view({view.size() - whole}, {1}, whole))};
}

/// For the argument of a Source or a Sink.
template <class Argument> void ensure_tail(Argument& argument, const Tensor& view) {
  std::optional<Tensor>& tail = std::get<1>(argument);
  tail = tail.value_or(view.view({0}, {1}));
}

bool rows_are_whole(const Dims& shape, int lanes) {
  return shape.size() == 1 || in_vectors(shape[-1], lanes) * lanes == shape[-1];
}

} // namespace

Dims broadcast_shape(std::string_view operation, std::span<const TensorOrScalar> operands) {
  Dims shape;
  for (const Tensor* tensor : all_tensors(operands, std::span<const Tensor>{})) {
    Dims longer = tensor->rank() > shape.size() ? tensor->shape() : shape;
    const Dims& shorter = tensor->rank() > shape.size() ? shape : tensor->shape();
    for (int axis = -shorter.size(); axis < 0; ++axis) {
      if (longer[axis] != shorter[axis] && longer[axis] != 1 && shorter[axis] != 1) {
        throw_error(
            ErrorKind::InvalidArgument,
            "{} cannot broadcast {} with the shape {} of the operands before it; from the last "
            "axis back, two extents must be equal, or one of them 1",
            operation, describe(*tensor), to_string(shape));
      }
      longer[axis] = longer[axis] == 1 ? shorter[axis] : longer[axis];
    }
    shape = longer;
  }
  return shape;
}

Tensor with_rank(const Tensor& tensor, int rank) {
  Dims shape;
  Dims strides;
  for (int axis = tensor.rank() - rank; axis < tensor.rank(); ++axis) {
    shape.push_back(axis < 0 ? 1 : tensor.shape()[axis]);
    strides.push_back(axis < 0 ? 0 : tensor.strides()[axis]);
  }
  return tensor.view(shape, strides);
}

BroadcastLayout::BroadcastLayout(std::span<const TensorOrScalar> inputs,
                                 std::span<const Tensor> outputs, const Dims& shape,
                                 const Dims& order)
    : size_(element_count(shape)) {
  std::vector<Dims> strides;
  for (const Tensor* tensor : all_tensors(inputs, outputs)) {
    strides.push_back(tensor->broadcast_to(shape).strides());
  }
  const SharedAxes given = shared_axes(shape, strides);
  SharedAxes axes = given;
  std::ranges::transform(order, axes.begin(), [&](std::int64_t axis) { return given[axis]; });
  axes = size_ > 1 ? coalesce(axes)
                   : SharedAxes{{size_, std::vector<std::int64_t>(strides.size(), 1)}};
  shape_ = shape_of(axes);

  std::size_t next = 0;
  const auto merged = [&](const Tensor& tensor) {
    return tensor.view(shape_, strides_of(axes, next++));
  };
  outputs_ = replaced(outputs, merged);
  inputs_ = replaced(inputs, merged);
}

BroadcastLayout BroadcastLayout::strided(int rank) const {
  BroadcastLayout layout = *this;
  layout.is_strided_ = true;
  const auto padded = [&](const Tensor& view) { return with_rank(view, rank); };
  layout.inputs_ = replaced(inputs_, padded);
  layout.outputs_ = replaced(outputs_, padded);
  layout.shape_ = all_tensors(layout.inputs_, layout.outputs_).front()->shape();
  return layout;
}

BroadcastLayout BroadcastLayout::with_tails() const {
  BroadcastLayout layout = *this;
  layout.always_has_tails_ = true;
  return layout;
}

Transfer BroadcastLayout::transfer_of(const Tensor& view, int lanes) const {
  if (is_strided_) {
    return Transfer::Lanes;
  }
  if (view.is_contiguous() && (view.address() & (alignment_of(view.dtype(), lanes) - 1)) == 0) {
    return Transfer::Dense;
  }
  return rows_are_whole(shape_, lanes) ? transfer_in_rows(view, lanes) : Transfer::Lanes;
}

int BroadcastLayout::best_vector() const {
  std::optional<int> best;
  for (const Tensor* view : all_tensors(inputs_, outputs_)) {
    int lanes = static_cast<int>(widest_access / size_of(view->dtype()));
    while (lanes > 1 && !moves_vectors(transfer_of(*view, lanes))) {
      lanes /= 2;
    }
    if (lanes > 1) {
      best = std::min(lanes, best.value_or(lanes));
    }
  }
  return best.value_or(1);
}

std::optional<int> BroadcastLayout::dense_vector() const {
  const auto tensors = all_tensors(inputs_, outputs_);
  int lanes = max_lanes;
  for (const Tensor* view : tensors) {
    lanes = std::min(lanes, static_cast<int>(widest_access / size_of(view->dtype())));
  }
  const auto is_dense = [&](const Tensor* view) {
    return transfer_of(*view, lanes) == Transfer::Dense;
  };
  return llvm::all_of(tensors, is_dense) ? std::optional(lanes) : std::nullopt;
}

Parameter<BroadcastReader>::Argument BroadcastLayout::reader(int lanes) const {
  Parameter<std::vector<Source>>::Argument sources;
  sources.reserve(inputs_.size());
  for (const TensorOrScalar& input : inputs_) {
    const auto* view = std::get_if<Tensor>(&input);
    sources.push_back(source_argument(
        input, view != nullptr ? transfer_of(*view, lanes) : Transfer::Scalar, lanes));
    if (view != nullptr && always_has_tails_) {
      ensure_tail(sources.back(), *view);
    }
  }
  return {std::move(sources), traversal_argument(shape_, lanes)};
}

Parameter<std::vector<Sink>>::Argument BroadcastLayout::sinks(int lanes) const {
  Parameter<std::vector<Sink>>::Argument sinks;
  sinks.reserve(outputs_.size());
  for (const Tensor& output : outputs_) {
    sinks.push_back(sink_argument(output, transfer_of(output, lanes), lanes));
    if (always_has_tails_) {
      ensure_tail(sinks.back(), output);
    }
  }
  return sinks;
}

Transfer transfer_in_rows(const Tensor& view, int lanes) {
  if (view.strides()[-1] == 0) {
    return Transfer::Repeated;
  }
  return allows_vector(view, lanes) ? Transfer::Vectors : Transfer::Lanes;
}

Parameter<Source>::Argument source_argument(const TensorOrScalar& input, Transfer transfer,
                                            int lanes) {
  if (const auto* scalar = std::get_if<Scalar>(&input)) {
    return {std::nullopt, std::nullopt, *scalar, Transfer::Scalar};
  }
  auto [tensor, tail] = as_subscripted(std::get<Tensor>(input), transfer, lanes);
  return {std::move(tensor), std::move(tail), std::nullopt, transfer};
}

Parameter<Sink>::Argument sink_argument(const Tensor& output, Transfer transfer, int lanes) {
  auto [tensor, tail] = as_subscripted(output, transfer, lanes);
  return {std::move(tensor), std::move(tail), transfer};
}

Parameter<Traversal>::Argument traversal_argument(const Dims& shape, int lanes) {
  std::vector<Divisor::Argument> extents;
  for (const std::int64_t extent : llvm::drop_begin(shape)) {
    extents.emplace_back(std::max<std::int64_t>(extent, 1));
  }
  return {std::move(extents), lanes, rows_are_whole(shape, lanes)};
}

} // namespace kiln::detail

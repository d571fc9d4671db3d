// Gives a matmul's tensors the same merged batch axes, and makes the views that its plans take.
#include "kernels/src/matmul/problem.hpp"

#include "kernels/src/map/broadcast_layout.hpp"

#include <kiln/runtime/layout.hpp>

#include <llvm/ADT/STLExtras.h>

#include <numeric>

namespace kiln::detail::matmul {
namespace {

/// The last one is `b`.
llvm::SmallVector<Tensor*> all_tensors(Problem& problem) {
  llvm::SmallVector<Tensor*> tensors = problem.tensors();
  tensors.append({&problem.a, &problem.b});
  return tensors;
}

/// Gives a vector its missing axis, and both factors the batch axes of the output.
void make_matrices(Problem& problem) {
  const bool lacks_rows = problem.a.rank() == 1;
  const bool lacks_columns = problem.b.rank() == 1;
  for (Tensor* tensor : problem.tensors()) {
    *tensor = lacks_columns ? with_axis(*tensor, tensor->rank()) : *tensor;
    *tensor = lacks_rows ? with_axis(*tensor, tensor->rank() - 1) : *tensor;
  }
  Dims shape = problem.out.shape();
  const std::int64_t columns = std::exchange(shape[-1], problem.a.shape()[-1]);
  problem.a = problem.a.broadcast_to(shape);
  shape[-2] = columns;
  problem.b = (lacks_columns ? problem.b : swapped(problem.b)).broadcast_to(shape);
}

/// Leaves at least one batch axis. The rows count as one more, along which `b` stays the same. So
/// batches that share `b` merge with them, and make one tall product.
void merge_axes(Problem& problem) {
  const llvm::SmallVector<Tensor*> tensors = all_tensors(problem);
  std::vector<Dims> strides = all_strides(tensors);
  strides.back()[-2] = 0; // Every row takes all of `b`.
  SharedAxes axes = shared_axes(problem.out.shape(), strides);
  axes.pop_back();
  axes = coalesce(axes);
  const SharedAxis single{1, std::vector<std::int64_t>(tensors.size(), 0)};
  if (axes.empty() || axes.back().strides.back() != 0) {
    axes.push_back(single);
  }
  if (axes.size() == 1) {
    axes.insert(axes.begin(), single);
  }
  for (const auto [i, tensor] : llvm::enumerate(tensors)) {
    Dims shape = shape_of(axes);
    Dims own = strides_of(axes, i);
    if (tensor == &problem.b) {
      shape[-1] = tensor->shape()[-2];
      own[-1] = tensor->strides()[-2];
    }
    shape.push_back(tensor->shape()[-1]);
    own.push_back(tensor->strides()[-1]);
    *tensor = tensor->view(shape, own);
  }
}

} // namespace

Problem::Problem(Tensor left, Tensor right, Destination destination, const PlanConstraints& given)
    : Destination(std::move(destination)), a(std::move(left)), b(std::move(right)),
      constraints(given) {
  make_matrices(*this);
  merge_axes(*this);
}

Extents Problem::extents() const {
  const Dims& shape = out.shape();
  return {std::accumulate(shape.begin(), shape.end() - 2, std::int64_t{1}, std::multiplies{}),
          shape[-2], shape[-1], a.shape(-1)};
}

Problem Problem::transposed() const {
  Problem swapped_problem = *this;
  std::swap(swapped_problem.a, swapped_problem.b);
  for (Tensor* tensor : swapped_problem.tensors()) {
    *tensor = swapped(*tensor);
  }
  for (EpilogueOperand& operand : swapped_problem.epilogue_operands) {
    operand.has_rows = false;
  }
  return swapped_problem;
}

Problem Problem::sliced(Side side, std::int64_t start, std::int64_t stop) const {
  Problem part = *this;
  part.a = side == Side::Left ? a.slice(-2, start, stop) : a;
  part.b = side == Side::Right ? b.slice(-2, start, stop) : b;
  for (Tensor* tensor : part.tensors()) {
    *tensor = tensor->slice(side == Side::Left ? -2 : -1, start, stop);
  }
  for (auto [own, whole] : llvm::zip(part.epilogue_operands, epilogue_operands)) {
    const VariesWith varies_with = variation_of(whole);
    own.has_rows = varies_with == VariesWith::Rows || varies_with == VariesWith::Elements;
  }
  return part;
}

Problem Problem::padded() const {
  Problem longer = *this;
  for (Tensor* tensor : all_tensors(longer)) {
    *tensor = with_rank(*tensor, max_rank);
  }
  return longer;
}

std::vector<Dims> all_strides(std::span<Tensor* const> tensors) {
  std::vector<Dims> strides(tensors.size());
  std::ranges::transform(tensors, strides.begin(), &Tensor::strides);
  return strides;
}

Dims moved(const Dims& dims, int from, int to) {
  std::vector<std::int64_t> values(dims.begin(), dims.end());
  values.erase((from < 0 ? values.end() : values.begin()) + from);
  values.insert(to < 0 ? values.end() + (to + 1) : values.begin() + to, dims[from]);
  return values;
}

Tensor moved(const Tensor& tensor, int from, int to) {
  return tensor.view(moved(tensor.shape(), from, to), moved(tensor.strides(), from, to));
}

Tensor with_axis(const Tensor& tensor, int position) {
  return moved(with_rank(tensor, tensor.rank() + 1), 0, position);
}

Tensor swapped(const Tensor& tensor) { return moved(tensor, -1, -2); }

bool has_channels_innermost(const Tensor& tensor) {
  for (int axis = 0; axis < tensor.rank() - 1; ++axis) {
    const std::int64_t distance = std::abs(tensor.strides()[axis]);
    if (tensor.shape()[axis] > 1 && distance != 0 && distance < std::abs(tensor.strides()[-1])) {
      return false;
    }
  }
  return true;
}

Tensor resized(const Stream& stream, const Tensor& like, const Dims& shape, int row_axes,
               VariesWith varies_with) {
  Dims stored = shape;
  for (int axis = -shape.size(); axis < 0; ++axis) {
    const bool grows = varies_with == VariesWith::Elements ||
                       varies_with == (axis == -1 ? VariesWith::Columns : VariesWith::Rows);
    const bool varies = like.shape(axis) > 1 ? like.strides()[axis] != 0 : grows;
    stored[axis] = varies ? shape[axis] : 1;
  }
  const int place = has_channels_innermost(like) ? -1 : -1 - row_axes;
  return moved(stream.empty(like.dtype(), moved(stored, -1, place)), place, -1).broadcast_to(shape);
}

Destination resized(const Stream& stream, const Destination& like, const Dims& shape) {
  Destination other = like;
  other.out = resized(stream, like.out, shape, like.row_axes);
  for (EpilogueOperand& operand : other.epilogue_operands) {
    if (auto* const tensor = std::get_if<Tensor>(&operand.value)) {
      *tensor = may_share_elements(*tensor, like.out)
                    ? other.out
                    : resized(stream, *tensor, shape, like.row_axes, like.variation_of(operand));
    }
  }
  return other;
}

} // namespace kiln::detail::matmul

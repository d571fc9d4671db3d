// The rows count as one more batch axis, along which b stays the same. So batches that share one b
// merge with them, and make one tall product.
#include "kernels/src/matmul/problem.hpp"

#include "ir/src/fail.hpp"
#include "kernels/src/elementwise/output_checks.hpp"
#include "kernels/src/sharing.hpp"
#include "runtime/src/layout.hpp"

#include <llvm/ADT/SmallVector.h>

namespace kiln::detail::matmul {
namespace {

/// With a new axis of one element, before the axis at `position`.
Tensor with_axis(const Tensor& tensor, int position) {
  std::vector<std::int64_t> shape(tensor.shape().begin(), tensor.shape().end());
  std::vector<std::int64_t> strides(tensor.strides().begin(), tensor.strides().end());
  shape.insert(shape.begin() + position, 1);
  strides.insert(strides.begin() + position, 0);
  return tensor.view(shape, strides);
}

/// The output, and the tensors of the sides.
llvm::SmallVector<Tensor*> result_shaped(Problem& problem) {
  llvm::SmallVector<Tensor*> tensors{&problem.out};
  for (Side& side : problem.sides) {
    if (auto* tensor = std::get_if<Tensor>(&side.value)) {
      tensors.push_back(tensor);
    }
  }
  return tensors;
}

llvm::SmallVector<Tensor*> all_tensors(Problem& problem) {
  llvm::SmallVector<Tensor*> tensors = result_shaped(problem);
  tensors.append({&problem.a, &problem.b});
  return tensors;
}

void check_output(const Problem& problem, const Formula& formula) {
  const Tensor& out = problem.out;
  std::vector<TensorOrScalar> sides(problem.sides.size(), Scalar(0));
  std::ranges::transform(problem.sides, sides.begin(), &Side::value);
  const StorageType dtype = out.dtype();
  check_elementwise_outputs("matmul", sides, {&out, 1}, {&dtype, 1}, formula.shape);
  for (const Tensor* factor : {&problem.a, &problem.b}) {
    if (may_share_elements(out, *factor)) {
      fail(ErrorKind::InvalidArgument,
           "the output of matmul, {}, overlaps its factor {}; write to another tensor",
           describe(out), describe(*factor));
    }
  }
}

/// Gives a vector its missing axis, and both factors the batch axes of the output.
void make_matrices(Problem& problem) {
  const bool lacks_rows = problem.a.rank() == 1;
  const bool lacks_columns = problem.b.rank() == 1;
  for (Tensor* tensor : result_shaped(problem)) {
    *tensor = lacks_columns ? with_axis(*tensor, tensor->rank()) : *tensor;
    *tensor = lacks_rows ? with_axis(*tensor, tensor->rank() - 1) : *tensor;
  }
  Dims shape = problem.out.shape();
  const std::int64_t columns = std::exchange(shape[-1], problem.a.shape()[-1]);
  problem.a = problem.a.broadcast_to(shape);
  shape[-2] = columns;
  problem.b = (lacks_columns ? problem.b : swapped(problem.b)).broadcast_to(shape);
}

void merge_axes(Problem& problem) {
  const llvm::SmallVector<Tensor*> tensors = all_tensors(problem);
  const int row_axis = problem.out.rank() - 2;
  const auto stride = [&](const Tensor* tensor, int axis) {
    return axis < 0 || (tensor == &problem.b && axis == row_axis) ? 0 : tensor->strides()[axis];
  };
  struct Run {
    std::int64_t extent;
    /// The innermost of its axes, or -1 for a new one.
    int axis;
  };
  llvm::SmallVector<Run, max_rank> runs;
  for (int axis = 0; axis <= row_axis; ++axis) {
    const std::int64_t extent = problem.out.shape()[axis];
    const auto continues = [&](const Tensor* tensor) {
      return stride(tensor, runs.back().axis) == stride(tensor, axis) * extent;
    };
    if (extent != 1 && !runs.empty() && std::ranges::all_of(tensors, continues)) {
      runs.back() = {runs.back().extent * extent, axis};
    } else if (extent != 1) {
      runs.push_back({extent, axis});
    }
  }
  if (runs.empty() || stride(&problem.b, runs.back().axis) != 0) {
    runs.push_back({1, -1});
  }
  if (runs.size() == 1) {
    runs.insert(runs.begin(), {1, -1});
  }
  for (Tensor* tensor : tensors) {
    Dims shape;
    Dims strides;
    for (const Run& run : runs) {
      const bool keeps_own = tensor == &problem.b && &run == &runs.back();
      shape.push_back(keeps_own ? tensor->shape()[-2] : run.extent);
      strides.push_back(keeps_own ? tensor->strides()[-2] : stride(tensor, run.axis));
    }
    shape.push_back(tensor->shape()[-1]);
    strides.push_back(tensor->strides()[-1]);
    *tensor = tensor->view(shape, strides);
  }
}

} // namespace

Problem::Problem(Tensor left, Tensor right, Tensor result, const Formula& formula)
    : a(std::move(left)), b(std::move(right)), out(std::move(result)), sides(formula.sides) {
  check_output(*this, formula);
  make_matrices(*this);
  merge_axes(*this);
}

Extents Problem::extents() const {
  Extents extents{.batches = 1, .m = out.shape()[-2], .n = out.shape()[-1], .k = a.shape()[-1]};
  for (int axis = 0; axis < out.rank() - 2; ++axis) {
    extents.batches *= out.shape()[axis];
  }
  return extents;
}

Problem Problem::transposed() const {
  Problem turned = *this;
  std::swap(turned.a, turned.b);
  for (Tensor* tensor : result_shaped(turned)) {
    *tensor = swapped(*tensor);
  }
  return turned;
}

Problem Problem::padded() const {
  Problem longer = *this;
  for (Tensor* tensor : all_tensors(longer)) {
    while (tensor->rank() < max_rank) {
      *tensor = with_axis(*tensor, 0);
    }
  }
  return longer;
}

Spread Problem::spread_of(const Side& side) const {
  const auto* tensor = std::get_if<Tensor>(&side.value);
  if (tensor == nullptr) {
    return Spread::HostScalar;
  }
  const bool by_row = tensor->strides()[-2] != 0;
  const bool by_column = tensor->strides()[-1] != 0;
  if ((by_row && by_column) || may_overlap(*tensor, out)) {
    return Spread::Elements;
  }
  if (by_row || by_column) {
    return by_row ? Spread::Rows : Spread::Columns;
  }
  return Spread::Batches;
}

Tensor swapped(const Tensor& tensor) {
  Dims shape = tensor.shape();
  Dims strides = tensor.strides();
  std::swap(shape[-2], shape[-1]);
  std::swap(strides[-2], strides[-1]);
  return tensor.view(shape, strides);
}

} // namespace kiln::detail::matmul

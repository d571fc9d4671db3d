// The rows count as one more batch axis, along which b stays the same. So batches that share one b
// merge with them, and make one tall product.
#include "kernels/src/matmul/problem.hpp"

#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/map/broadcast_layout.hpp"

#include <kiln/runtime/layout.hpp>

#include <llvm/ADT/STLExtras.h>

namespace kiln::detail::matmul {
namespace {

void check_factor_dtypes(const Tensor& a, const Tensor& b) {
  const bool are_floats = a.dtype() == b.dtype() && kind_of(a.dtype()) == Kind::Float;
  if (!are_floats && !(is_fp8(a.dtype()) && is_fp8(b.dtype())) &&
      !(is_byte(a.dtype()) && is_byte(b.dtype()))) {
    throw_error(
        ErrorKind::InvalidArgument,
        "matmul cannot multiply {} by {}; give both one of f16, bf16, f32 and f64, or both fp8, "
        "or both 8-bit integers",
        describe(a), describe(b));
  }
}

Dims product_shape(const Tensor& a, const Tensor& b) {
  const auto refuse = [&](const std::string& reason) {
    throw_error(ErrorKind::InvalidArgument, "matmul cannot multiply {} by {}: {}", describe(a),
                describe(b), reason);
  };
  if (a.rank() == 0 || b.rank() == 0) {
    refuse("each needs an axis; scale with ops::map");
  }
  if (const std::int64_t rows = b.shape()[b.rank() == 1 ? -1 : -2]; a.shape()[-1] != rows) {
    refuse(fmt::format("the first has {} columns, and the second {} rows; make them agree",
                       a.shape()[-1], rows));
  }
  Dims shape;
  for (int axis = -std::max(a.rank(), b.rank()); axis < -2; ++axis) {
    const std::int64_t first = -axis > a.rank() ? 1 : a.shape()[axis];
    const std::int64_t second = -axis > b.rank() ? 1 : b.shape()[axis];
    if (first != second && first != 1 && second != 1) {
      refuse(fmt::format("batches of {} and {} do not broadcast; make them agree, or one of them 1",
                         first, second));
    }
    shape.push_back(first == 1 ? second : first);
  }
  if (a.rank() > 1) {
    shape.push_back(a.shape()[-2]);
  }
  if (b.rank() > 1) {
    shape.push_back(b.shape()[-1]);
  }
  return shape;
}

/// The greatest magnitude that a product's elements can have, if the factors are 8-bit integers.
double greatest_integer_sum(const Tensor& a, const Tensor& b) {
  const auto greatest = [](const Tensor& factor) { return factor.dtype() == u8 ? 255 : 128; };
  return static_cast<double>(a.shape()[-1]) * greatest(a) * greatest(b);
}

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

/// Leaves at least one batch axis. Batches that share `b` become more rows of one product.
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

EpilogueSpec matmul_epilogue(const Target& target, const Tensor& a, const Tensor& b,
                             const ops::MatmulOptions& options, std::optional<StorageType> given) {
  const Dims shape = product_shape(a, b);
  check_factor_dtypes(a, b);
  const ErrorLabels labels{"matmul", "addend", {"factor", "factor"}};
  return {target, labels, a.dtype(), shape, options, given, greatest_integer_sum(a, b)};
}

Problem::Problem(Tensor left, Tensor right, Destination destination, const PlanConstraints& given)
    : Destination(std::move(destination)), a(std::move(left)), b(std::move(right)),
      constraints(given) {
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

Tensor without_repeats(const Tensor& tensor, int kept) {
  Dims shape = tensor.shape();
  for (int axis = 0; axis < shape.size() - kept; ++axis) {
    shape[axis] =
        tensor.strides()[axis] == 0 ? std::min<std::int64_t>(shape[axis], 1) : shape[axis];
  }
  return tensor.view(shape, tensor.strides());
}

Tensor swapped(const Tensor& tensor) { return moved(tensor, -1, -2); }

} // namespace kiln::detail::matmul

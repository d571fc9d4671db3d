// Lists of operands, and the order of a tensor's axes.
#include "kernels/src/common/library.hpp"

#include <numeric>

namespace kiln::detail {

std::vector<Tensor> tensors_among(std::span<const TensorOrScalar> operands) {
  std::vector<Tensor> tensors;
  for (const TensorOrScalar& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand)) {
      tensors.push_back(*tensor);
    }
  }
  return tensors;
}

std::vector<Tensor> replaced(std::span<const Tensor> tensors, ReplaceTensor replace) {
  std::vector<Tensor> others;
  std::ranges::transform(tensors, std::back_inserter(others), replace);
  return others;
}

std::vector<TensorOrScalar> replaced(std::span<const TensorOrScalar> operands,
                                     ReplaceTensor replace) {
  std::vector<TensorOrScalar> others(operands.begin(), operands.end());
  for (TensorOrScalar& operand : others) {
    if (auto* tensor = std::get_if<Tensor>(&operand)) {
      *tensor = replace(*tensor);
    }
  }
  return others;
}

Dims memory_order(const Tensor& tensor) {
  std::vector<std::int64_t> axes(tensor.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater{}, [&](std::int64_t axis) {
    return std::abs(tensor.strides()[static_cast<int>(axis)]);
  });
  return axes;
}

} // namespace kiln::detail

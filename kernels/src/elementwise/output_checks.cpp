// Compares outputs with the results, and looks for shared elements.
#include "kernels/src/elementwise/output_checks.hpp"

#include "ir/src/fail.hpp"
#include "kernels/src/sharing.hpp"
#include "runtime/src/memory/layout.hpp"

namespace kiln::detail {
namespace {

bool is_same_view(const Tensor& operand, const Tensor& output) {
  const Dims strides = operand.broadcast_to(output.shape()).strides();
  bool is_same = operand.address() == output.address() && operand.dtype() == output.dtype();
  for (int axis = 0; axis < output.rank(); ++axis) {
    is_same = is_same && (output.shape()[axis] == 1 || strides[axis] == output.strides()[axis]);
  }
  return is_same;
}

[[noreturn]] void refuse_sharing(std::string_view operation, const Tensor& output,
                                 std::string_view other, std::string_view remedy) {
  fail(ErrorKind::InvalidArgument, "the output of {}, {}, overlaps {}; {}", operation,
       describe(output), other, remedy);
}

} // namespace

void check_elementwise_outputs(std::string_view operation, std::span<const TensorOrScalar> operands,
                               std::span<const Tensor> outputs, std::span<const StorageType> dtypes,
                               const Dims& shape) {
  if (outputs.size() != dtypes.size()) {
    fail(ErrorKind::InvalidArgument, "{} has {} result{}; give an output for each, and not {}",
         operation, dtypes.size(), dtypes.size() == 1 ? "" : "s", outputs.size());
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    if (output.dtype() != dtypes[i] || output.shape() != shape) {
      fail(ErrorKind::InvalidArgument,
           "a result of {}, {} {}, cannot be written to {}; give an output of its dtype and shape",
           operation, name_of(dtypes[i]), to_string(shape), describe(output));
    }
    if (may_repeat_elements(output)) {
      refuse_sharing(operation, output, "itself", "write to a view that repeats no element");
    }
    for (const Tensor& earlier : outputs.first(i)) {
      if (may_share_elements(output, earlier)) {
        refuse_sharing(operation, output, "another output", "give each its own elements");
      }
    }
    for (const TensorOrScalar& operand : operands) {
      const auto* tensor = std::get_if<Tensor>(&operand);
      if (tensor != nullptr && may_share_elements(output, *tensor) &&
          !is_same_view(*tensor, output)) {
        refuse_sharing(operation, output, "its input " + describe(*tensor),
                       "write to the very same view, or to a new tensor");
      }
    }
  }
}

} // namespace kiln::detail

// Holds given outputs to an operation's results, and keeps them off its inputs.
#include "kernels/src/common/throw_error.hpp"

#include <kiln/kernels/operation.hpp>
#include <kiln/runtime/layout.hpp>

namespace kiln::ops {
namespace {

/// Whether each element of the output is the one that it is made from, once `input` is broadcast.
bool is_same_view(const Tensor& input, const Tensor& output) {
  bool is_same = input.address() == output.address() && input.dtype() == output.dtype() &&
                 input.size() == output.size();
  for (int axis = -1; is_same && axis >= -output.rank(); --axis) {
    is_same = output.shape()[axis] == 1 ||
              (axis >= -input.rank() && input.shape()[axis] == output.shape()[axis] &&
               input.strides()[axis] == output.strides()[axis]);
  }
  return is_same;
}

} // namespace

void check_overlap(std::string_view operation, std::span<const Tensor> inputs,
                   std::span<const Tensor> outputs, InPlace in_place) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    const auto refuse = [&](std::string_view other, std::string_view remedy) {
      throw_error(ErrorKind::InvalidArgument, "the output of {}, {}, overlaps {}; {}", operation,
                  describe(output), other, remedy);
    };
    if (may_repeat_elements(output)) {
      refuse("itself", "write to a view that repeats no element");
    }
    if (std::ranges::any_of(outputs.first(i), std::bind_front(may_share_elements, output))) {
      refuse("another output", "give each its own elements");
    }
    for (const Tensor& input : inputs) {
      if (!may_share_elements(output, input)) {
        continue;
      }
      if (in_place == InPlace::Refused) {
        refuse("an input, " + describe(input), "write to a new tensor");
      } else if (!is_same_view(input, output)) {
        refuse("its input " + describe(input), "write to the very same view, or to a new tensor");
      }
    }
  }
}

void check_like_results(std::string_view operation, std::span<const Tensor> results,
                        std::span<const Tensor> outputs) {
  if (results.size() != outputs.size()) {
    throw_error(ErrorKind::InvalidArgument,
                "{} has {} result{}; give an output for each, and not {}", operation,
                results.size(), results.size() == 1 ? "" : "s", outputs.size());
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (outputs[i].dtype() != results[i].dtype() || outputs[i].shape() != results[i].shape()) {
      throw_error(
          ErrorKind::InvalidArgument,
          "a result of {}, {} {}, cannot be written to {}; give an output of its dtype and shape",
          operation, name_of(results[i].dtype()), to_string(results[i].shape()),
          describe(outputs[i]));
    }
  }
}

} // namespace kiln::ops

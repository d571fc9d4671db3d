// Reductions of an elementwise function of several tensors, in one kernel.
#pragma once

#include <kiln/kernels/elementwise.hpp>
#include <kiln/kernels/reduce.hpp>

namespace kiln {

/// The hooks of a ReduceArgs, given as two functions. The library chooses the views and the
/// vectors.
struct FusedArgs {
  /// They broadcast against each other, to the shape that is reduced. At least one is a tensor.
  std::vector<TensorOrScalar> inputs;
  /// From an element of each input, one element to reduce.
  Elementwise read;
  /// They broadcast to the output's shape. One may be the very same view as the output.
  std::vector<TensorOrScalar> extras{};
  /// From a result and an element of each extra, one element to write. A narrow float result
  /// arrives as f32. It may be left out if there are no extras.
  std::optional<Elementwise> write{};
};

namespace ops {

/// Into a new tensor, which has the dtype that `write` gives, if there is one.
[[nodiscard]] KILN_API Tensor reduce(const Stream& stream, const Reduction& reduction,
                                     const FusedArgs& args, const ReduceOptions& options = {});
/// Into `out`, which may overlap no input.
KILN_API void reduce(const Stream& stream, const Reduction& reduction, const FusedArgs& args,
                     const Tensor& out, const ReduceOptions& options = {});

} // namespace ops
} // namespace kiln

// Reductions, softmaxes, norms and running sums that compute as they read and as they write.
#pragma once

#include <kiln/kernels/cumsum.hpp>
#include <kiln/kernels/map.hpp>
#include <kiln/kernels/normalize.hpp>
#include <kiln/kernels/reduce.hpp>

namespace kiln {

/// Two functions that stand in for an operation's input and its output, within its kernel. The
/// library chooses the views and the vectors.
struct FusedArgs {
  /// They broadcast against each other, to the input's shape. At least one is a tensor.
  std::vector<TensorOrScalar> inputs;
  /// From an element of each input, one element to work on. With one input, it may be left out.
  std::optional<Elementwise> read{};
  /// They broadcast to the output's shape. One may be the very same view as the output.
  std::vector<TensorOrScalar> extras{};
  /// From a result and an element of each extra, one element for each output: a reduction has
  /// one. A narrow float result arrives as f32. It may be left out if there are no extras.
  std::optional<Elementwise> write{};
};

namespace ops {

/// Into a new tensor, which has the dtype that `write` gives, if there is one.
[[nodiscard]] KILN_API Tensor reduce(const Stream& stream, const Reduction& reduction,
                                     const FusedArgs& args, const ReduceOptions& options = {});
/// Into `out`, which may overlap no input.
KILN_API void reduce(const Stream& stream, const Reduction& reduction, const FusedArgs& args,
                     const Tensor& out, const ReduceOptions& options = {});

// Operations on rows have an output for each result of the `write`. One that is given has that
// result's dtype and shape, and may be the very same view as an input or an extra.

[[nodiscard]] KILN_API std::vector<Tensor> softmax(const Stream& stream, const FusedArgs& args,
                                                   const SoftmaxOptions& options = {});
KILN_API void softmax(const Stream& stream, const FusedArgs& args, const ListOf<Tensor>& outputs,
                      const SoftmaxOptions& options = {});

[[nodiscard]] KILN_API std::vector<Tensor> log_softmax(const Stream& stream, const FusedArgs& args,
                                                       const SoftmaxOptions& options = {});
KILN_API void log_softmax(const Stream& stream, const FusedArgs& args,
                          const ListOf<Tensor>& outputs, const SoftmaxOptions& options = {});

[[nodiscard]] KILN_API std::vector<Tensor> layer_norm(const Stream& stream, const FusedArgs& args,
                                                      const std::optional<Tensor>& weight,
                                                      const std::optional<Tensor>& bias,
                                                      const NormOptions& options = {});
KILN_API void layer_norm(const Stream& stream, const FusedArgs& args,
                         const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                         const ListOf<Tensor>& outputs, const NormOptions& options = {});

[[nodiscard]] KILN_API std::vector<Tensor> rms_norm(const Stream& stream, const FusedArgs& args,
                                                    const std::optional<Tensor>& weight,
                                                    const NormOptions& options = {});
KILN_API void rms_norm(const Stream& stream, const FusedArgs& args,
                       const std::optional<Tensor>& weight, const ListOf<Tensor>& outputs,
                       const NormOptions& options = {});

[[nodiscard]] KILN_API std::vector<Tensor> cumsum(const Stream& stream, const FusedArgs& args,
                                                  const CumsumOptions& options = {});
KILN_API void cumsum(const Stream& stream, const FusedArgs& args, const ListOf<Tensor>& outputs,
                     const CumsumOptions& options = {});

} // namespace ops
} // namespace kiln

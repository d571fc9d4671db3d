// The softmaxes and the norms. Each takes any view of floats, and computes in f32, or in f64 if any
// of its tensors is f64. A given output has the input's shape and any float dtype. It may be the
// same view as the input, but may overlap no operand otherwise.
#pragma once

#include <kiln/runtime/stream.hpp>

#include <optional>
#include <string>

namespace kiln::ops {

/// For `softmax` and `log_softmax`.
struct SoftmaxOptions {
  /// A negative one counts from the end.
  int axis = -1;
  /// "autotune", "heuristic", or a routine with knobs, as in "held,units=256". Empty for the
  /// default.
  std::string strategy{};
};

/// For `layer_norm` and `rms_norm`, which work along the last axis.
struct NormOptions {
  /// Added under the square root.
  double eps = 1e-5;
  /// As for a softmax.
  std::string strategy{};
};

/// exp(x) over its sum along the axis. A row that has a NaN or +inf, or only -inf, gives NaNs.
[[nodiscard]] KILN_API Tensor softmax(const Stream& stream, const Tensor& x,
                                      const SoftmaxOptions& options = {});
/// The same, into `out`.
KILN_API void softmax(const Stream& stream, const Tensor& x, const Tensor& out,
                      const SoftmaxOptions& options = {});

/// The logarithm of the softmax, which stays finite where the softmax would round to 0.
[[nodiscard]] KILN_API Tensor log_softmax(const Stream& stream, const Tensor& x,
                                          const SoftmaxOptions& options = {});
/// The same, into `out`.
KILN_API void log_softmax(const Stream& stream, const Tensor& x, const Tensor& out,
                          const SoftmaxOptions& options = {});

/// (x - mean) / sqrt(variance + eps) * weight + bias, where the variance divides by the row's
/// length. The weight and the bias have one axis of that length, and any float dtype.
[[nodiscard]] KILN_API Tensor layer_norm(const Stream& stream, const Tensor& x,
                                         const std::optional<Tensor>& weight,
                                         const std::optional<Tensor>& bias,
                                         const NormOptions& options = {});
/// The same, into `out`.
KILN_API void layer_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
                         const std::optional<Tensor>& bias, const Tensor& out,
                         const NormOptions& options = {});

/// x / sqrt(mean(x * x) + eps) * weight.
[[nodiscard]] KILN_API Tensor rms_norm(const Stream& stream, const Tensor& x,
                                       const std::optional<Tensor>& weight,
                                       const NormOptions& options = {});
/// The same, into `out`.
KILN_API void rms_norm(const Stream& stream, const Tensor& x, const std::optional<Tensor>& weight,
                       const Tensor& out, const NormOptions& options = {});

} // namespace kiln::ops

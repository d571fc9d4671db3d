// Convolution in one to three dimensions, with all that follows it in the same kernel.
#pragma once

#include <kiln/kernels/activation.hpp>
#include <kiln/kernels/conv_layout.hpp>
#include <kiln/kernels/elementwise.hpp>
#include <kiln/kernels/precision.hpp>
#include <kiln/runtime/stream.hpp>

#include <optional>
#include <string>

namespace kiln::ops {

/// The result is
/// `function(activation(alpha * scales * conv(x, weights) + beta * residual + bias), operands)`.
struct ConvOptions {
  /// The stride, the paddings and the dilation each have one number for all the spatial axes, or
  /// one for each.
  Dims stride{1};
  /// The zeros before the input, and unless `padding_after` is given, after it.
  Dims padding{0};
  std::optional<Dims> padding_after{};
  Dims dilation{1};
  std::int64_t groups = 1;
  ConvLayout layout = ConvLayout::ChannelsFirst;

  double alpha = 1;
  /// Like the bias, each is [K]: one value for each channel of the result.
  std::vector<Tensor> scales{};
  /// The residual's weight, 1 by default. With 0, the residual is not read, and need not be given.
  std::optional<double> beta{};
  /// The residual broadcasts to the result's shape, as do the tensors among the operands.
  std::optional<Tensor> residual{};
  std::optional<Tensor> bias{};
  Activation activation = Activation::None;
  /// The function has one result. Its first operand is f32, or f64 if the input is.
  std::optional<Elementwise> function{};
  std::vector<TensorOrScalar> operands{};
  /// The dtype of a new result. The default is the function's, else the input's.
  std::optional<StorageType> out_dtype{};
  /// The same as a `precision` of `Tf32`.
  bool tf32 = false;
  Precision precision = Precision::Full;
  /// "autotune", "heuristic", or a routine with knobs, as in "im2col,m=128,n=64". Empty for the
  /// default.
  std::string strategy{};
};

/// Weights that are ready for the fastest kernels, so that no call has to repack them.
class KILN_API ConvWeights {
public:
  /// Queues a copy. `layout` orders the weights' shape, and a call with another is refused.
  ConvWeights(const Stream& stream, const Tensor& weights,
              ConvLayout layout = ConvLayout::ChannelsFirst);

  /// The copy, in the shape of the weights.
  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  [[nodiscard]] ConvLayout layout() const { return layout_; }

private:
  Tensor tensor_;
  ConvLayout layout_;
};

/// PyTorch's `conv1d`, `conv2d` or `conv3d`, for any views of f16, bf16, f32 or f64. The result has
/// its channels first or last in memory as `x` has, and is row-major where `x` leaves that open.
/// One plan gives the same bits on every run.
[[nodiscard]] KILN_API Tensor conv(const Stream& stream, const Tensor& x, const Tensor& weights,
                                   const ConvOptions& options = {});
[[nodiscard]] KILN_API Tensor conv(const Stream& stream, const Tensor& x,
                                   const ConvWeights& weights, const ConvOptions& options = {});

/// Writes to `out`, cast to its dtype. It may be the very same view as the residual or an operand,
/// but may not otherwise overlap an input.
KILN_API void conv(const Stream& stream, const Tensor& x, const Tensor& weights, const Tensor& out,
                   const ConvOptions& options = {});
KILN_API void conv(const Stream& stream, const Tensor& x, const ConvWeights& weights,
                   const Tensor& out, const ConvOptions& options = {});

} // namespace kiln::ops

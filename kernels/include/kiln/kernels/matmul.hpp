// The matrix product, with all that follows it in the same kernel.
#pragma once

#include <kiln/kernels/activation.hpp>
#include <kiln/kernels/elementwise.hpp>
#include <kiln/kernels/precision.hpp>
#include <kiln/runtime/stream.hpp>

#include <optional>
#include <string>

namespace kiln::ops {

/// The result is `function(activation(alpha * scales * (a @ b) + beta * addend + bias), operands)`.
/// Each tensor here broadcasts to the result's shape, so [n] is one value for each column.
struct MatmulOptions {
  double alpha = 1;
  /// Factors that lie on the device, such as those of fp8 or int8 operands.
  std::vector<Tensor> scales{};
  /// The addend's weight, 1 by default. With 0, the addend is not read, and need not be given.
  std::optional<double> beta{};
  std::optional<Tensor> addend{};
  std::optional<Tensor> bias{};
  Activation activation = Activation::None;
  /// The function has one result. Its first operand is f32, or f64 if the sums are. For integers
  /// with no scale, it is i32, or i64 if that could overflow or the bias or the addend is u32 or
  /// i64.
  std::optional<Elementwise> function{};
  std::vector<TensorOrScalar> operands{};
  /// The dtype of a new result. The default is the function's, else the operands' own, but bf16 for
  /// fp8, and for integers the dtype that a function would get.
  std::optional<StorageType> out_dtype{};
  /// The same as a `precision` of `Tf32`.
  bool tf32 = false;
  Precision precision = Precision::Full;
  /// "autotune", "heuristic", or a routine with knobs, as in "mma,m=128,splits=4". Empty for the
  /// default.
  std::string strategy{};
};

/// NumPy's `a @ b`, for any views [..., m, k] and [..., k, n]. Both are f16, bf16, f32 or f64, or
/// both fp8, or both 8-bit integers. One plan gives the same bits on every run.
[[nodiscard]] KILN_API Tensor matmul(const Stream& stream, const Tensor& a, const Tensor& b,
                                     const MatmulOptions& options = {});

/// Writes to `out`, cast to its dtype. It may be the very same view as a tensor of the options, but
/// may not otherwise overlap an input.
KILN_API void matmul(const Stream& stream, const Tensor& a, const Tensor& b, const Tensor& out,
                     const MatmulOptions& options = {});

} // namespace kiln::ops

// A matmul whose arguments have been checked, in the one form that planners and kernels know.
#pragma once

#include "kernels/src/matmul/destination.hpp"

namespace kiln::detail::matmul {

/// Throws if the operands and the options do not suit each other.
EpilogueSpec matmul_epilogue(const Target& target, const Tensor& a, const Tensor& b,
                             const ops::MatmulOptions& options, std::optional<StorageType> given);

/// What a caller allows or forces, beside the strategy.
struct PlanConstraints {
  ops::Precision precision = ops::Precision::Full;
  std::optional<int> lanes{};

  [[nodiscard]] bool allows_tf32() const { return precision == ops::Precision::Tf32; }
  /// What the precision adds to a tuning key.
  [[nodiscard]] const char* in_key() const {
    const char* const others = allows_tf32() ? " tf32" : "";
    return precision == ops::Precision::Tf32x3 ? " tf32x3" : others;
  }
};

/// Every tensor has the same batch axes, one or more, and two others.
struct Problem : Destination {
  /// `left @ right`. The destination's tensors have the shape of that.
  Problem(Tensor left, Tensor right, Destination destination, const PlanConstraints& given);

  [[nodiscard]] Extents extents() const;
  /// This problem as the product of b and a.
  [[nodiscard]] Problem transposed() const;
  /// The part with these rows, or these columns, of the result.
  [[nodiscard]] Problem sliced(Side side, std::int64_t start, std::int64_t stop) const;
  /// This problem with as many batch axes as a tensor can have.
  [[nodiscard]] Problem padded() const;

  /// [m, k] and [n, k].
  Tensor a;
  Tensor b;
  PlanConstraints constraints;
};

/// The strides of each tensor, for `shared_axes`.
std::vector<Dims> all_strides(std::span<Tensor* const> tensors);

/// Moves an axis to another position. Negative positions count from the end.
Dims moved(const Dims& dims, int from, int to);
Tensor moved(const Tensor& tensor, int from, int to);

/// The view with the last two axes swapped.
Tensor swapped(const Tensor& tensor);

/// The view in which each broadcast axis has one element, but for the last `kept` axes.
Tensor without_repeats(const Tensor& tensor, int kept);

/// The view with a new axis of one element and a stride of 0, before the axis at `position`.
Tensor with_axis(const Tensor& tensor, int position);

} // namespace kiln::detail::matmul

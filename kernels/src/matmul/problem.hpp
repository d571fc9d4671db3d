// A matmul whose arguments have been checked, in the one form that planners and kernels know: its
// factors, its epilogue's operands and its output.
#pragma once

#include "kernels/src/matmul/epilogue.hpp"

#include <kiln/kernels/matmul.hpp>

#include <llvm/ADT/SmallVector.h>

namespace kiln::detail::matmul {

using EpilogueArgument = Parameter<Epilogue>::Argument;

/// A scale, an addend, a bias or an operand of the function, on the host.
struct EpilogueOperand {
  InputRole role;
  TensorOrScalar value;
  /// Whether it has the result's rows, even if that is only one, as a residual does.
  bool has_rows = false;
};

/// What errors call an operation, its addend and its factors.
struct ErrorLabels {
  std::string_view operation;
  std::string_view addend;
  std::array<std::string_view, 2> factors;
};

/// The epilogue as it follows from the factors and the options, which must outlive it.
struct EpilogueSpec {
  /// Throws if the options do not suit a result of this shape, from factors of this dtype. `given`
  /// is the dtype of the caller's output, if there is one. If the factors are integers, no sum of
  /// their products is larger than `greatest_sum`.
  EpilogueSpec(const Target& target, const ErrorLabels& error_labels, StorageType factors,
               const Dims& result_shape, const ops::MatmulOptions& options,
               std::optional<StorageType> given, double greatest_sum = 0);

  /// A factor as it is multiplied: itself, or a copy in f64. With no stream, the copy is a
  /// placeholder.
  [[nodiscard]] Tensor multiplied(const Stream* stream, const Tensor& factor) const;

  /// Throws unless `out` can take the result.
  void check_output(const Tensor& out, const Tensor& a, const Tensor& b) const;

  ErrorLabels labels;
  Dims shape;
  /// The dtype in which the epilogue computes.
  StorageType dtype{};
  /// The dtype of the activation's result, which the function gets if there is one.
  StorageType result_dtype{};
  /// Whether the usual sums of such factors would lose what the output can hold.
  bool sums_in_f64 = false;
  /// The dtype of a new result.
  StorageType out_dtype;
  bool is_out_dtype_forced;
  std::vector<EpilogueOperand> operands;
  ops::Activation activation;
  std::optional<KeyedFunction> function;
};

/// The output and the epilogue's inputs. The tensors have one shape: batch axes, the axes that the
/// rows count through, and the columns.
struct Destination {
  /// The output, and the operands that are tensors.
  [[nodiscard]] llvm::SmallVector<Tensor*> tensors();
  [[nodiscard]] VariesWith variation_of(const EpilogueOperand& operand) const;
  /// The longest run that units can store by shuffling their sums. They may not shuffle if the
  /// epilogue reads the output.
  [[nodiscard]] int traded_run() const;
  /// Whether TMA can store it from transposed sums, and no input needs those in its own order.
  [[nodiscard]] bool takes_transposed_sums() const;
  /// The size of the bias stages for so many columns.
  [[nodiscard]] std::int64_t staged_bytes(int columns) const;

  /// The epilogue of a kernel whose units can store runs of this length. With 1, the output has no
  /// vectors. With none, the kernel's source depends on no stride and no alignment.
  [[nodiscard]] EpilogueArgument epilogue(const EpilogueSpec& spec, std::optional<int> run,
                                          MatrixOrder sums = MatrixOrder::RowMajor) const;

  Tensor out;
  std::vector<EpilogueOperand> epilogue_operands;
  /// The dtype in which the epilogue computes.
  StorageType computed;
  int row_axes = 1;
};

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

/// The view with a new axis of one element and a stride of 0, before the axis at `position`.
Tensor with_axis(const Tensor& tensor, int position);

/// A menu's largest tensor. Larger ones take the same kernels, until they need 64-bit indices.
inline constexpr std::int64_t most_resized_elements = std::int64_t{1} << 27;

/// A new dense tensor that is broadcast where `like` is. Its last axis lies inside or outside the
/// `row_axes` before it, as `like`'s does. An axis of one element grows if it is one of
/// `varies_with`.
Tensor resized(const Stream& stream, const Tensor& like, const Dims& shape, int row_axes,
               VariesWith varies_with = VariesWith::Elements);
/// The same for each tensor of a destination.
Destination resized(const Stream& stream, const Destination& like, const Dims& shape);

/// Whether no other axis has its elements closer together than the last.
bool has_channels_innermost(const Tensor& tensor);

} // namespace kiln::detail::matmul

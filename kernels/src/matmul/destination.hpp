// The epilogue as the host describes it: its operands, its dtypes and its output.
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

/// An epilogue that stores the sums as they are.
EpilogueArgument plain_epilogue(const Tensor& out, MatrixOrder sums);

} // namespace kiln::detail::matmul

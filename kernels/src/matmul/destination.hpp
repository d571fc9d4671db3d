// Where a product goes, and what happens to it on the way: the host's side of the epilogue.
#pragma once

#include "kernels/src/matmul/epilogue.hpp"

#include <kiln/kernels/matmul.hpp>

#include <llvm/ADT/SmallVector.h>

namespace kiln::detail::matmul {

/// An input of the epilogue.
struct Side {
  Effect effect;
  TensorOrScalar value;
};

/// What errors call an operation, its addend and its factors.
struct Wording {
  std::string_view operation;
  std::string_view addend;
  std::array<std::string_view, 2> factors;
};

/// What follows from the operands and the options alone. The options must outlive it.
struct Formula {
  /// Throws if the options do not suit a result of this shape, from factors of this dtype. `given`
  /// is the dtype of the caller's output, if there is one. If the factors are integers, no sum of
  /// their products is larger than `greatest_sum`.
  Formula(const Target& target, const Wording& words, StorageType factors, const Dims& result_shape,
          const ops::MatmulOptions& options, std::optional<StorageType> given,
          double greatest_sum = 0);

  /// A factor as it is multiplied: itself, or a copy in f64. With no stream, the copy is a
  /// placeholder.
  [[nodiscard]] Tensor multiplied(const Stream* stream, const Tensor& factor) const;

  /// Throws unless `out` can take the result.
  void check_output(const Tensor& out, const Tensor& a, const Tensor& b) const;

  Wording wording;
  Dims shape;
  /// In which the epilogue computes.
  StorageType dtype{};
  /// In which its result goes on, to the function if there is one.
  StorageType handed{};
  /// Whether the usual sums of such factors would lose what the output can hold.
  bool sums_in_f64 = false;
  /// Of a new result.
  StorageType out_dtype;
  bool is_out_dtype_forced;
  std::vector<Side> sides;
  ops::Activation activation;
  std::optional<KeyedFunction> function;
};

/// Its tensors have one shape: batch axes, the axes that the rows count through, and the columns.
struct Destination {
  /// The output, and the tensors of the sides.
  [[nodiscard]] llvm::SmallVector<Tensor*> tensors();
  [[nodiscard]] Spread spread_of(const Side& side) const;
  /// The longest run that units can store by trading their sums, which none may do if the epilogue
  /// reads the output.
  [[nodiscard]] int traded_run() const;
  /// Of the bias stages for so many columns.
  [[nodiscard]] std::int64_t staged_bytes(int columns) const;

  /// The epilogue of a kernel whose units can store runs of this length.
  [[nodiscard]] Parameter<Epilogue>::Argument epilogue(const Formula& formula, int run) const;
  /// One whose source depends on no stride and no alignment.
  [[nodiscard]] Parameter<Epilogue>::Argument general_epilogue(const Formula& formula) const;

  Tensor out;
  std::vector<Side> sides;
  /// The formula's dtype.
  StorageType computed;
  int row_axes = 1;
};

} // namespace kiln::detail::matmul

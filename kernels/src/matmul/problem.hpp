// A matmul whose arguments have been checked, in the one form that planners and kernels know.
#pragma once

#include "kernels/src/matmul/epilogue.hpp"

#include <kiln/kernels/matmul.hpp>

namespace kiln::detail::matmul {

/// An input of the epilogue.
struct Side {
  Effect effect;
  TensorOrScalar value;
};

/// What follows from the operands and the options alone. The options must outlive it.
struct Formula {
  /// Throws if they do not suit each other.
  Formula(const Target& target, const Tensor& a, const Tensor& b,
          const ops::MatmulOptions& options);

  Dims shape;
  /// In which the epilogue computes.
  StorageType dtype;
  StorageType default_out_dtype;
  std::vector<Side> sides;
  ops::Activation activation;
  std::optional<KeyedFunction> function;
};

/// Every tensor has the same batch axes, one or more, and two others.
struct Problem {
  /// Throws unless `out` can take the result.
  Problem(Tensor left, Tensor right, Tensor result, const Formula& formula);

  [[nodiscard]] Extents extents() const;
  /// The same work, as the product of b and a.
  [[nodiscard]] Problem transposed() const;
  /// The same with as many batch axes as a tensor can have.
  [[nodiscard]] Problem padded() const;
  [[nodiscard]] Spread spread_of(const Side& side) const;

  /// [m, k], [n, k] and [m, n].
  Tensor a;
  Tensor b;
  Tensor out;
  /// Their tensors are [m, n].
  std::vector<Side> sides;
};

/// The view with the last two axes swapped.
Tensor swapped(const Tensor& tensor);

} // namespace kiln::detail::matmul

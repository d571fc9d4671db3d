// One matrix of a batch, as units read and write it.
#pragma once

#include "kernels/src/matmul/schedule.hpp"

namespace kiln::detail::matmul {

/// The elements in the widest load or store.
inline int lanes_in_piece(StorageType dtype) { return 16 / static_cast<int>(size_of(dtype)); }

/// Along which axis, if any, a matrix has no edge, and its last elements repeat.
enum class Endless : std::uint8_t { Neither, Down, Across };

/// The last two axes of a tensor with any strides. Coordinates count elements. They are not
/// negative, but may lie beyond the edges.
class Matrix {
public:
  Matrix(const Buffer<Number>& tensor, const Int& batch, Endless endless = Endless::Neither)
      : tensor_(tensor), start_(batch_offset(tensor, batch)), endless_(endless) {}

  [[nodiscard]] Bool contains(const Int& row, const Int& column) const;

  /// The subscript of the vector that starts there, which is inside the tensor.
  [[nodiscard]] Int at(const Int& row, const Int& column) const;
  /// The same, or if that is outside, of the nearest.
  [[nodiscard]] Int nearest(const Int& row, const Int& column) const;

private:
  Buffer<Number> tensor_;
  Int start_;
  Endless endless_;
};

/// The `lanes` elements of a row from a column that is a multiple of that, with zeros for those
/// outside. The tensor's vectors have that many lanes, or one.
Number read_run(Scope& s, const In<Number>& tensor, const Matrix& matrix, const Int& row,
                const Int& column, int lanes);

} // namespace kiln::detail::matmul

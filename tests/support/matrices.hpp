// Matrices of small integers, whose products are exact, and the ways in which hardware holds them.
#pragma once

#include "tests/support/numbers.hpp"

#include <kiln/frontend/accumulator.hpp>

namespace kiln::test {

/// In row-major order.
struct Matrix {
  /// Random integers from -4 to 3, or from 0 to 7 if `dtype` is unsigned.
  static Matrix random(int rows, int columns, StorageType dtype);

  [[nodiscard]] Real at(int row, int column) const { return values.at((row * columns) + column); }
  [[nodiscard]] Matrix transposed() const;
  /// Itself, or for `ColumnMajor` its transpose.
  [[nodiscard]] Matrix stored(MatrixOrder order) const;
  [[nodiscard]] Matrix block(int top, int left, int height, int width) const;

  /// What each unit of a plane holds, one unit after another. A word has `per_word` elements.
  [[nodiscard]] Values fragments(int per_word) const;
  /// The same for each band of 16 rows, one plane after another.
  [[nodiscard]] Values warpgroup_fragments(int per_word) const;
  /// As it lies in shared memory, in panels as wide as the swizzle. Zeros fill the last.
  [[nodiscard]] Values panels(StorageType dtype, Swizzle swizzle) const;

  int rows;
  int columns;
  Values values;
};

/// `scale` times the product of `a` and the transpose of `b`.
Matrix product(const Matrix& a, const Matrix& b, int scale = 1);

inline constexpr std::array all_swizzles{Swizzle::None, Swizzle::Bytes32, Swizzle::Bytes64,
                                         Swizzle::Bytes128};
inline constexpr std::array both_orders{MatrixOrder::RowMajor, MatrixOrder::ColumnMajor};

/// The elements in so many bytes.
inline int elements_in(int bytes, StorageType dtype) {
  return bytes / static_cast<int>(size_of(dtype));
}

} // namespace kiln::test

// One matrix of a batch, as units read and write it.
#pragma once

#include "kernels/src/matmul/schedule.hpp"

namespace kiln::detail::matmul {

/// The elements in the widest load or store.
inline int lanes_in_piece(StorageType dtype) { return 16 / static_cast<int>(size_of(dtype)); }

/// Where the vector that starts at some row and column lies.
struct Spot {
  /// Of no use if the vector is outside.
  Int subscript;
  Bool is_inside;
};

/// Any matrix whose elements lie somewhere in a tensor.
using Locator = std::function<Spot(const Int& row, const Int& column)>;

/// Along which axis, if any, a matrix has no edge, and its last elements repeat.
enum class Endless : std::uint8_t { Neither, Down, Across };

/// The last axes of a tensor with any strides. Coordinates count elements. They are not negative,
/// but may lie beyond the edges. It is a Locator.
class Matrix {
public:
  Matrix(const Buffer<Number>& tensor, const Int& batch, Endless endless = Endless::Neither)
      : tensor_(tensor), start_(batch_offset(tensor, batch)), endless_(endless) {}
  /// The rows count through several axes. These are the extents of all but the outermost of them.
  Matrix(const Buffer<Number>& tensor, const Int& batch, const std::vector<Divisor>& inner_rows)
      : tensor_(tensor),
        start_(batch_offset(tensor, batch, 2 + static_cast<int>(inner_rows.size()))),
        inner_rows_(inner_rows) {}

  [[nodiscard]] Int rows() const;
  [[nodiscard]] Bool contains(const Int& row, const Int& column) const;

  /// The elements before a row, or if that is outside, before the last.
  [[nodiscard]] Int start_of(const Int& row) const;
  /// The subscript of a vector, or if that is outside, of the nearest.
  [[nodiscard]] Int nearest(const Int& row, const Int& column) const;

  Spot operator()(const Int& row, const Int& column) const {
    return {nearest(row, column), contains(row, column)};
  }

private:
  Buffer<Number> tensor_;
  Int start_;
  Endless endless_ = Endless::Neither;
  std::vector<Divisor> inner_rows_;
};

/// The subscript of the vector at a column of a tensor's last axis.
Int subscript_in(const Buffer<Number>& tensor, const Int& row_start, const Int& column);

/// The `lanes` elements of a row from a column that is a multiple of that, with zeros for those
/// outside. The tensor's vectors have that many lanes, or one.
Number read_run(Scope& s, const In<Number>& tensor, const Locator& locate, const Int& row,
                const Int& column, int lanes);

} // namespace kiln::detail::matmul

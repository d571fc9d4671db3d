// One matrix of a batch, as units read and write it.
#pragma once

#include "kernels/src/matmul/schedule.hpp"

namespace kiln::detail::matmul {

/// The elements in the widest load or store.
inline int lanes_in_piece(StorageType dtype) { return 16 / static_cast<int>(size_of(dtype)); }

/// Where the vector that starts at some row and column lies.
struct GuardedOffset {
  /// The subscript means nothing if the vector is outside.
  Int subscript;
  Bool is_inside;
};

/// Any matrix whose elements lie somewhere in a tensor.
using Locator = std::function<GuardedOffset(const Int& row, const Int& column)>;

/// The axis, if any, along which every coordinate counts as inside, and the last elements repeat.
enum class UncheckedAxis : std::uint8_t { None, Rows, Columns };

/// The last axes of a tensor with any strides. Coordinates count elements. They are not negative,
/// but may lie beyond the edges. It is a Locator.
class Matrix {
public:
  Matrix(const Buffer<Number>& tensor, const Int& batch,
         UncheckedAxis unchecked = UncheckedAxis::None)
      : tensor_(tensor), start_(batch_offset(tensor, batch)), unchecked_(unchecked) {}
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

  GuardedOffset operator()(const Int& row, const Int& column) const {
    return {nearest(row, column), contains(row, column)};
  }

private:
  Buffer<Number> tensor_;
  Int start_;
  UncheckedAxis unchecked_ = UncheckedAxis::None;
  std::vector<Divisor> inner_rows_;
};

/// The subscript of the vector at a column of a tensor's last axis.
Int subscript_in(const Buffer<Number>& tensor, const Int& row_start, const Int& column);

/// The `lanes` elements of a row from a column that is a multiple of that, with zeros for those
/// outside. The tensor's vectors have that many lanes, or one.
Number read_run(Scope& s, const In<Number>& tensor, const Locator& locate, const Int& row,
                const Int& column, int lanes);

} // namespace kiln::detail::matmul

// One matrix of a batch, as units read and write it.
#pragma once

#include "kernels/src/matmul/schedule.hpp"

#include <kiln/frontend/pipeline.hpp>

namespace kiln::detail::matmul {

/// The elements in the widest load or store.
inline int lanes_in_piece(StorageType dtype) { return 16 / static_cast<int>(size_of(dtype)); }

/// The elements in each load of a factor that the units gather. Its stage has f64 one by one.
inline int gathered_lanes(StorageType dtype) { return dtype == f64 ? 1 : lanes_in_piece(dtype); }

/// The elements in a line of the widest swizzle, which is the usual step along k.
inline int line_elements(StorageType dtype) {
  return line_bytes(Swizzle::Bytes128) / static_cast<int>(size_of(dtype));
}

/// An operand with its rows along k. If it is column-major, the tensor's last two axes are swapped.
struct StoredFactor {
  In<Number> tensor;
  MatrixOrder order;
};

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

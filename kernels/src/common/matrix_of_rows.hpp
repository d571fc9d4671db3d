// Any view as a matrix whose rows run along one of its axes, for kernels that take nothing else.
#pragma once

#include <kiln/runtime/stream.hpp>

namespace kiln::detail {

/// The axis, counted from the first. Throws unless `x` has it.
int axis_of(std::string_view operation, const Tensor& x, int axis);

/// A view of `x` if that has dense rows, and else a copy.
Tensor read_as_rows(const Stream& stream, const Tensor& x, int axis);

/// A matrix to write in the place of an output.
class RowsToWrite {
public:
  RowsToWrite(const Stream& stream, const Tensor& out, int axis);

  [[nodiscard]] const Tensor& get() const { return matrix_; }
  /// Copies it to the output, unless it is a view of that.
  void finish() const;

private:
  const Stream& stream_;
  /// With the axis last.
  Tensor out_;
  Tensor matrix_;
};

} // namespace kiln::detail

// A copy goes through the map's transposing kernel, which is faster than any strided access.
#include "kernels/src/common/matrix_of_rows.hpp"

#include "kernels/src/common/throw_error.hpp"

#include <kiln/kernels/map.hpp>
#include <kiln/runtime/layout.hpp>

#include <numeric>

namespace kiln::detail {
namespace {

Tensor with_axis_last(const Tensor& x, int axis) {
  std::vector<std::int64_t> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + axis, axes.begin() + axis + 1, axes.end());
  return x.permute(axes);
}

std::optional<Tensor> viewed_as_rows(const Tensor& x) {
  const SharedAxes all = shared_axes(x.shape(), {&x.strides(), 1});
  const SharedAxes outer = coalesce(std::span(all).first(all.size() - 1));
  if (outer.size() > 1 || (x.shape(-1) > 1 && x.stride(-1) != 1)) {
    return std::nullopt;
  }
  return outer.empty() ? x.view({1, x.shape(-1)}, {x.shape(-1), 1})
                       : x.view({outer[0].extent, x.shape(-1)}, {outer[0].strides[0], 1});
}

Tensor rows_for(const Stream& stream, const Tensor& x) {
  const std::optional<Tensor> view = viewed_as_rows(x);
  return view ? *view : stream.empty(x.dtype(), {x.size() / x.shape(-1), x.shape(-1)});
}

} // namespace

int axis_of(std::string_view operation, const Tensor& x, int axis) {
  if (axis < -x.rank() || axis >= x.rank()) {
    throw_error(ErrorKind::InvalidArgument, "{} cannot work along axis {} of {}, which has {} axes",
                operation, axis, describe(x), x.rank());
  }
  return axis < 0 ? axis + x.rank() : axis;
}

Tensor read_as_rows(const Stream& stream, const Tensor& x, int axis) {
  const Tensor moved = with_axis_last(x, axis);
  Tensor matrix = rows_for(stream, moved);
  if (!viewed_as_rows(moved)) {
    ops::copy(stream, moved, matrix.reshape(moved.shape()));
  }
  return matrix;
}

RowsToWrite::RowsToWrite(const Stream& stream, const Tensor& out, int axis)
    : stream_(stream), out_(with_axis_last(out, axis)), matrix_(rows_for(stream, out_)) {}

void RowsToWrite::finish() const {
  if (!viewed_as_rows(out_)) {
    ops::copy(stream_, matrix_.reshape(out_.shape()), out_);
  }
}

} // namespace kiln::detail

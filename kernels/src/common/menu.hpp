// Lists a menu by planning a call again at other sizes.
//
// A heuristic picks its kernel from a problem's size class: the power of two above a row's length,
// the alignment of the rows, and whether there are few of them. These sizes meet every class.
#pragma once

#include "kernels/src/common/library.hpp"

namespace kiln::detail {

/// The other shapes of `x`, for an operation along `axes`.
std::vector<Dims> menu_shapes(const Tensor& x, const Dims& axes);

/// The other shapes of a map's result, if an input has its neighbours along the axis `transposed`.
std::vector<Dims> map_menu_shapes(const Tensor& result, std::optional<int> transposed);

/// Makes the tensors of a call over the shape `to`, from those of a call over `from`.
class Resizer {
public:
  Resizer(const Stream& stream, const Dims& from, const Dims& to)
      : stream_(stream), from_(from), to_(to) {}

  /// A dense tensor that broadcasts as this one does, with its axes in the same order in memory.
  /// One view always gives the same tensor, so a call in place stays in place.
  Tensor operator()(const Tensor& tensor);

private:
  const Stream& stream_;
  Dims from_;
  Dims to_;
  std::vector<std::pair<Tensor, Tensor>> made_;
};

} // namespace kiln::detail

// Flips, sorts and merges the axes of a view.
#include "kernels/src/strided.hpp"

#include <algorithm>
#include <tuple>
#include <vector>

namespace kiln::detail {

Tensor in_memory_order(const Tensor& view) {
  if (view.is_contiguous()) {
    return view.reshape({view.size()});
  }
  struct Run {
    std::int64_t extent;
    std::int64_t stride;
  };
  std::vector<Run> axes;
  std::int64_t offset = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const Run run{.extent = view.shape()[axis], .stride = view.strides()[axis]};
    if (run.extent > 1) {
      offset += std::min<std::int64_t>(run.stride, 0) * (run.extent - 1);
      axes.push_back({.extent = run.extent, .stride = std::abs(run.stride)});
    }
  }
  // Broadcast axes go outermost, which leaves the innermost free for vectors.
  std::ranges::sort(axes, std::greater{},
                    [](Run run) { return std::tuple{run.stride == 0, run.stride, run.extent}; });
  Dims shape;
  Dims strides;
  for (const Run run : axes) {
    const int last = shape.size() - 1;
    if (last >= 0 && strides[last] == run.extent * run.stride) {
      shape[last] *= run.extent;
      strides[last] = run.stride;
    } else {
      shape.push_back(run.extent);
      strides.push_back(run.stride);
    }
  }
  return view.view(shape, strides, offset);
}

} // namespace kiln::detail

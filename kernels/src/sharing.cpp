// Tells apart views whose stretches of memory meet, where their strides show that they can be.
#include "kernels/src/sharing.hpp"

#include "runtime/src/memory/layout.hpp"

namespace kiln::detail {
namespace {

/// Whether two views of one dtype keep to different parts of every `period` elements, as two
/// blocks of columns of one matrix do.
bool take_turns(const Tensor& first, const Tensor& second, std::int64_t period) {
  struct Part {
    std::int64_t begin;
    std::int64_t length = 1;
  };
  const auto part_of = [&](const Tensor& view) {
    Part part{.begin = static_cast<std::int64_t>(view.address() / size_of(view.dtype()))};
    for (int axis = 0; axis < view.rank(); ++axis) {
      const std::int64_t stride = view.strides()[axis];
      const std::int64_t span = stride % period == 0 ? 0 : (view.shape()[axis] - 1) * stride;
      part.begin += std::min<std::int64_t>(span, 0);
      part.length += std::abs(span);
    }
    return part;
  };
  const Part one = part_of(first);
  const Part other = part_of(second);
  const std::int64_t distance = (((other.begin - one.begin) % period) + period) % period;
  return one.length <= distance && distance + other.length <= period;
}

} // namespace

bool may_share_elements(const Tensor& first, const Tensor& second) {
  const auto parts_them = [&](std::int64_t stride) {
    return stride != 0 && take_turns(first, second, std::abs(stride));
  };
  return may_overlap(first, second) &&
         (first.dtype() != second.dtype() || std::ranges::none_of(first.strides(), parts_them));
}

} // namespace kiln::detail

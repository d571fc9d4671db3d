// Im2col maps, and the loads through them. Positions and taps go into the IR as they are given.
#include "frontend/src/hardware/tma_copy.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/ops/window.hpp"

#include <kiln/frontend/im2col_map.hpp>

#include <utility>

namespace kiln {
namespace {

ir::Value declare_map(const ir::Value& tensor, const std::vector<WindowAxis>& window,
                      std::vector<std::int64_t> attributes, Location at) {
  const int rank = tensor.builder().rank(tensor, at);
  // The IR would take a missing axis for one with a filter of 1.
  if (window.empty() || window.size() > detail::max_window_axes ||
      std::cmp_not_equal(rank, window.size() + 2)) {
    fail(ErrorKind::InvalidKernel, at,
         "cannot slide a {}-D window over a tensor of rank {}; the tensor is [N, "
         "spatial..., C], and the window has an axis for each of its 1 to 3 spatial ones",
         window.size(), rank);
  }
  for (const auto& [filter, stride, dilation, before, after] : window) {
    attributes.insert(attributes.end(), {filter, stride, dilation, before, after});
  }
  return tensor.builder().append(ir::Op::Im2colMap, {tensor}, {.attributes = std::move(attributes)},
                                 at);
}

} // namespace

bool allows_im2col(std::span<const WindowAxis> window) {
  return detail::obstacle_to_window(window).empty();
}

Im2colMap::Im2colMap(const ir::Value& tensor, const std::vector<WindowAxis>& window,
                     std::int64_t pixels, std::int64_t channels, Swizzle swizzle, Location at)
    : map_(declare_map(tensor, window, {static_cast<std::int64_t>(swizzle), pixels, channels}, at)),
      spatial_axes_(window.size()),
      box_bytes_(pixels * channels * static_cast<std::int64_t>(size_of(map_.type().dtype))) {}

void Im2colMap::load(const detail::AnyPlace& to, const Corner& first, const Corner& tap,
                     const Mbarrier& done, CacheHint hint) const {
  detail::append_tma_copy(ir::Op::TmaLoad, map_, to, join(first, tap, to.location()), &done,
                          nullptr, hint);
}

void Im2colMap::multicast(const detail::AnyPlace& to, const Corner& first, const Corner& tap,
                          const Mbarrier& done, Operand<Kind::Int> cubes, CacheHint hint) const {
  detail::append_tma_copy(ir::Op::TmaLoad, map_, to, join(first, tap, to.location()), &done, &cubes,
                          hint);
}

Im2colMap::Corner Im2colMap::join(const Corner& first, const Corner& tap, Location at) const {
  if (first.size() != spatial_axes_ + 2) {
    fail(ErrorKind::InvalidKernel, at,
         "a box starts at an image, an output position for each spatial axis and a "
         "channel; give {} coordinates, not {}",
         spatial_axes_ + 2, first.size());
  }
  if (tap.size() != spatial_axes_) {
    fail(ErrorKind::InvalidKernel, at, "a tap has an index for each spatial axis; give {}, not {}",
         spatial_axes_, tap.size());
  }
  Corner position = first;
  position.insert(position.end(), tap.begin(), tap.end());
  return position;
}

} // namespace kiln

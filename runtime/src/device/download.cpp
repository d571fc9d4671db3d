// A view is halved along its widest stride until each part is worth fetching with its gaps.
#include "runtime/src/device/download.hpp"

#include "runtime/src/device/backend.hpp"
#include "runtime/src/memory/access.hpp"

#include <cstring>

namespace kiln::detail {
namespace {

/// A part with more gaps than elements takes at most this much of the host's memory.
constexpr std::int64_t most_sparse_bytes = std::int64_t{4} << 20;
/// One more transfer costs about as much as fetching a gap of this size.
constexpr std::int64_t widest_fetched_gap = std::int64_t{32} << 10;

class ViewDownload {
public:
  ViewDownload(Queue& queue, const Tensor& whole)
      : queue_(queue), element_(static_cast<std::int64_t>(size_of(whole.dtype()))),
        result_strides_(row_major_strides(whole.shape())) {}

  void fetch(const Tensor& part, std::byte* to) {
    const Reach reach = Access::reach(part);
    const std::int64_t bytes = reach.size() * element_;
    if (reach.size() <= 2 * part.size() ||
        (bytes <= most_sparse_bytes && bytes / part.size() <= widest_fetched_gap)) {
      fetched_.resize(static_cast<std::size_t>(bytes));
      queue_.download(part.address() + static_cast<Address>(reach.begin * element_), fetched_);
      return gather(part, 0, fetched_.data() - (reach.begin * element_), to);
    }
    const int axis = widest_axis(part);
    const std::int64_t half = part.shape()[axis] / 2;
    fetch(part.slice(axis, 0, half), to);
    fetch(part.slice(axis, half, part.shape()[axis]),
          to + (half * result_strides_[axis] * element_));
  }

private:
  static int widest_axis(const Tensor& part) {
    const auto width = [&](int axis) {
      return part.shape()[axis] > 1 ? std::abs(part.strides()[axis]) : 0;
    };
    int widest = 0;
    for (int axis = 1; axis < part.rank(); ++axis) {
      widest = width(axis) > width(widest) ? axis : widest;
    }
    return widest;
  }

  /// Copies the elements from `axis` inwards.
  void gather(const Tensor& part, int axis, const std::byte* from, std::byte* to) const {
    if (axis == part.rank()) {
      std::memcpy(to, from, static_cast<std::size_t>(element_));
      return;
    }
    const std::int64_t extent = part.shape()[axis];
    const std::int64_t stride = part.strides()[axis];
    const std::int64_t result_stride = result_strides_[axis];
    for (std::int64_t i = 0; i < extent; ++i) {
      gather(part, axis + 1, from + (i * stride * element_), to + (i * result_stride * element_));
    }
  }

  Queue& queue_;
  std::int64_t element_;
  Dims result_strides_;
  std::vector<std::byte> fetched_;
};

} // namespace

void download_view(Queue& queue, const Tensor& view, std::span<std::byte> bytes) {
  if (view.is_contiguous()) {
    return queue.download(view.address(), bytes);
  }
  ViewDownload(queue, view).fetch(view, bytes.data());
}

} // namespace kiln::detail

// Counts, strides, overlap, and the rule for vector accesses.
#include "runtime/src/memory/layout.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/function/signature.hpp"
#include "runtime/src/memory/access.hpp"

#include <algorithm>

namespace kiln {
namespace {

/// Leaves room to multiply by a dtype's size, and is far beyond any memory.
constexpr int max_elements_log2 = 56;

void require_stride_for_each_axis(const Dims& shape, const Dims& strides) {
  if (strides.size() != shape.size()) {
    fail(ErrorKind::InvalidArgument, "the shape {} and the strides {} must have the same length",
         to_string(shape), to_string(strides));
  }
}

} // namespace

std::int64_t element_count(const Dims& shape) {
  std::int64_t count = 1;
  bool is_empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0) {
      fail(ErrorKind::InvalidArgument, "the shape {} has a negative extent", to_string(shape));
    }
    is_empty = is_empty || extent == 0;
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(extent, 1), &count) ||
        count > std::int64_t{1} << max_elements_log2) {
      fail(ErrorKind::InvalidArgument, "the shape {} is too large; the limit is 2^{} elements",
           to_string(shape), max_elements_log2);
    }
  }
  return is_empty ? 0 : count;
}

std::size_t detail::bytes_for(StorageType dtype, const Dims& shape) {
  if (dtype == index_type) {
    fail(ErrorKind::InvalidArgument, "a tensor cannot hold index; use i32 or i64");
  }
  return static_cast<std::size_t>(element_count(shape)) * size_of(dtype);
}

bool detail::offsets_fit_32_bits(const Dims& shape, const Dims& strides) {
  std::int64_t span = 1;
  for (int axis = 0; axis < std::min(shape.size(), strides.size()); ++axis) {
    const std::int64_t extent = shape[axis];
    const std::int64_t stride = strides[axis];
    if (!fits_32_bit_index(extent) || !fits_32_bit_index(stride)) {
      return false;
    }
    span += std::max<std::int64_t>(extent - 1, 0) * std::abs(stride);
  }
  return fits_32_bit_index(span);
}

Dims row_major_strides(const Dims& shape) {
  element_count(shape);
  Dims strides = shape;
  std::int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

Reach reach_of(const Tensor& tensor) { return detail::Access::reach(tensor); }

AddressRange addresses_of(const Tensor& tensor) { return detail::Access::addresses(tensor); }

std::optional<Reach> detail::checked_reach(const Dims& shape, const Dims& strides) {
  require_stride_for_each_axis(shape, strides);
  if (std::ranges::find(shape, 0) != shape.end()) {
    return Reach{};
  }
  Reach reach{.begin = 0, .end = 1};
  const std::int64_t* stride = strides.begin();
  for (const std::int64_t extent : shape) {
    std::int64_t distance = 0;
    std::int64_t& edge = *stride < 0 ? reach.begin : reach.end;
    if (__builtin_mul_overflow(extent - 1, *stride++, &distance) ||
        __builtin_add_overflow(edge, distance, &edge)) {
      return std::nullopt;
    }
  }
  return reach;
}

bool allows_vector(const Tensor& tensor, int lanes) {
  if (lanes == 1) {
    return true;
  }
  const int last = tensor.rank() - 1;
  const auto is_whole = [&](std::int64_t count) {
    return in_vectors(count, lanes) * lanes == count;
  };
  const std::int64_t* shape = tensor.shape().begin();
  const std::int64_t* strides = tensor.strides().begin();
  if (lanes < 1 || lanes > max_lanes || last < 0 || !is_whole(shape[last])) {
    return false;
  }
  if (tensor.size() == 0) {
    return true;
  }
  for (int axis = 0; axis < last; ++axis) {
    if (shape[axis] > 1 && !is_whole(strides[axis])) {
      return false;
    }
  }
  return strides[last] == 1 && (tensor.address() & (alignment_of(tensor.dtype(), lanes) - 1)) == 0;
}

std::optional<int> detail::last_axis_not_dense(const Tensor& tensor,
                                               std::bitset<max_rank> strided) {
  if (tensor.size() == 0) {
    return std::nullopt;
  }
  const std::int64_t* shape = tensor.shape().begin();
  const std::int64_t* strides = tensor.strides().begin();
  std::int64_t dense = 1;
  for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
    if (strided[axis]) {
      dense = strides[axis];
    } else if (shape[axis] > 1 && strides[axis] != dense) {
      return axis;
    }
    dense *= shape[axis];
  }
  return std::nullopt;
}

bool may_overlap(const Tensor& first, const Tensor& second) {
  return addresses_of(first).meets(addresses_of(second));
}

namespace {

/// Whether two views of one dtype keep to different parts of every `period` elements, as two
/// blocks of columns of one matrix do.
bool are_interleaved(const Tensor& first, const Tensor& second, std::int64_t period) {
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
    return stride != 0 && are_interleaved(first, second, std::abs(stride));
  };
  return may_overlap(first, second) &&
         (first.dtype() != second.dtype() || std::ranges::none_of(first.strides(), parts_them));
}

bool may_repeat_elements(const Tensor& tensor) {
  if (tensor.is_contiguous()) {
    return false;
  }
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] > 1) {
      axes.emplace_back(std::abs(tensor.strides()[axis]), tensor.shape()[axis]);
    }
  }
  std::ranges::sort(axes);
  std::int64_t covered = 1; // By the axes of smaller stride. Each step must clear it.
  for (const auto& [stride, extent] : axes) {
    if (stride < covered) {
      return true;
    }
    covered += stride * (extent - 1);
  }
  return false;
}

SharedAxes shared_axes(const Dims& shape, std::span<const Dims> strides) {
  SharedAxes axes;
  axes.reserve(shape.size());
  for (const std::int64_t extent : shape) {
    axes.emplace_back(SharedAxis{extent, {}}).strides.reserve(strides.size());
  }
  for (const Dims& own : strides) {
    require_stride_for_each_axis(shape, own);
    for (auto [axis, stride] : llvm::zip(axes, own)) {
      axis.strides.push_back(stride);
    }
  }
  return axes;
}

SharedAxes coalesce(std::span<const SharedAxis> axes) {
  SharedAxes merged;
  merged.reserve(axes.size());
  for (const SharedAxis& axis : axes) {
    const auto continues = [&](std::int64_t outer, std::int64_t inner) {
      return outer == inner * axis.extent;
    };
    if (axis.extent == 1) {
      continue;
    }
    if (!merged.empty() && std::ranges::equal(merged.back().strides, axis.strides, continues)) {
      merged.back().extent *= axis.extent;
      merged.back().strides = axis.strides;
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

Dims shape_of(std::span<const SharedAxis> axes) {
  Dims shape;
  std::ranges::for_each(axes, [&](const SharedAxis& axis) { shape.push_back(axis.extent); });
  return shape;
}

Dims strides_of(std::span<const SharedAxis> axes, std::size_t tensor) {
  Dims own;
  for (const SharedAxis& axis : axes) {
    own.push_back(axis.strides.at(tensor));
  }
  return own;
}

std::string describe(const Tensor& tensor) {
  return fmt::format("{} {}{}", name_of(tensor.dtype()), to_string(tensor.shape()),
                     tensor.is_contiguous() ? "" : " with strides " + to_string(tensor.strides()));
}

} // namespace kiln

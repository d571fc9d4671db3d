// Facts about how a tensor lies in memory, for planners.
#pragma once

#include <kiln/runtime/tensor.hpp>

#include <bit>
#include <span>
#include <string>
#include <vector>

namespace kiln {

/// Offsets from a tensor's first element: all its elements lie in [begin, end).
struct Reach {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
};

KILN_API Reach reach_of(const Tensor& tensor);

/// Device addresses: [begin, end).
struct AddressRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  [[nodiscard]] bool meets(AddressRange other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
  /// Every range holds an empty one.
  [[nodiscard]] bool holds(AddressRange other) const {
    return other.begin == other.end || (begin <= other.begin && other.end <= end);
  }
};

/// From a tensor's lowest byte to past its highest.
KILN_API AddressRange addresses_of(const Tensor& tensor);

/// The elements of a shape. Throws if an extent is negative, or there are absurdly many.
KILN_API std::int64_t element_count(const Dims& shape);

/// The strides of a contiguous tensor.
KILN_API Dims row_major_strides(const Dims& shape);

/// `count / size`, rounded up. `size` must be positive.
constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t size) {
  return (count / size) + (count % size > 0 ? 1 : 0);
}

/// The whole vectors in some elements. A launch needs several, and a division takes tens of cycles.
inline std::int64_t in_vectors(std::int64_t elements, int lanes) {
  const auto bits = static_cast<unsigned>(lanes);
  const bool is_power_of_two = (bits & (bits - 1)) == 0; // `has_single_bit` would be a call.
  return is_power_of_two ? elements >> std::countr_zero(bits) : elements / lanes;
}

/// Whether `vectorized(lanes)` would succeed.
KILN_API bool allows_vector(const Tensor& tensor, int lanes);

/// Whether the stretches of memory from each one's lowest element to its highest meet.
KILN_API bool may_overlap(const Tensor& first, const Tensor& second);

/// False if their addresses and strides show that no element is in both.
KILN_API bool may_share_elements(const Tensor& first, const Tensor& second);

/// False if the strides show that no two coordinates name the same element.
KILN_API bool may_repeat_elements(const Tensor& tensor);

/// One axis that several tensors share: its extent, and each tensor's stride along it.
struct SharedAxis {
  std::int64_t extent;
  std::vector<std::int64_t> strides;
};
/// A list of axes, the outermost first.
using SharedAxes = std::vector<SharedAxis>;

/// The axes of a shape, for tensors with these strides. Throws if a rank differs.
KILN_API SharedAxes shared_axes(const Dims& shape, std::span<const Dims> strides);

/// The fewest axes that visit the same elements in the same order. Axes of extent 1 are dropped,
/// and neighbours become one wherever every tensor is contiguous across them.
KILN_API SharedAxes coalesce(std::span<const SharedAxis> axes);

/// The axes' extents.
KILN_API Dims shape_of(std::span<const SharedAxis> axes);
/// The strides of one of the axes' tensors, by its position among them.
KILN_API Dims strides_of(std::span<const SharedAxis> axes, std::size_t tensor);

/// "f32 [4096, 512]", with the strides if it is not contiguous.
KILN_API std::string describe(const Tensor& tensor);

} // namespace kiln

// Facts about how a tensor lies in memory.
#pragma once

#include "ir/src/function.hpp"
#include "runtime/src/device/backend.hpp"

#include <bit>
#include <bitset>
#include <optional>
#include <string>

namespace kiln::detail {

/// Offsets from a tensor's first element: all its elements lie in [begin, end).
struct Reach {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
};

/// Nothing if an offset would overflow. Throws unless there is a stride for each axis.
std::optional<Reach> reach_of(const Dims& shape, const Dims& strides);

/// The elements of a shape. Throws if an extent is negative, or there are absurdly many.
std::int64_t element_count(const Dims& shape);

/// Whether a 32-bit index holds the value with room to spare.
inline bool fits_32_bit_index(std::int64_t value) {
  return -max_32_bit_index <= value && value <= max_32_bit_index;
}

/// Whether that holds for each extent and stride, and for the span of the axes that are not empty.
bool offsets_fit_32_bits(const Dims& shape, const Dims& strides);

/// The strides of a contiguous tensor.
Dims row_major_strides(const Dims& shape);

/// The whole vectors in some elements. A launch needs several, and a division takes tens of cycles.
inline std::int64_t in_vectors(std::int64_t elements, int lanes) {
  const auto bits = static_cast<unsigned>(lanes);
  const bool is_power_of_two = (bits & (bits - 1)) == 0; // `has_single_bit` would be a call.
  return is_power_of_two ? elements >> std::countr_zero(bits) : elements / lanes;
}

/// Whether `vectorized(lanes)` would succeed.
bool allows_vector(const Tensor& tensor, int lanes);

/// The last axis, of those not in `strided`, that is not dense: whose stride is not the extent
/// times the stride of the next axis, or for the last axis, 1.
std::optional<int> last_axis_not_dense(const Tensor& tensor, std::bitset<max_rank> strided);

/// Whether the stretches of memory from each one's lowest element to its highest meet.
bool may_overlap(const Tensor& first, const Tensor& second);

/// False if the strides show that no two coordinates name the same element.
bool may_repeat_elements(const Tensor& tensor);

/// "f32 [4096, 512]", with the strides if it is not contiguous.
std::string describe(const Tensor& tensor);

} // namespace kiln::detail

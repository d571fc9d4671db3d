// The facts about a tensor's layout that only the runtime needs.
#pragma once

#include "ir/src/function.hpp"

#include <kiln/runtime/layout.hpp>

#include <bitset>
#include <optional>

namespace kiln::detail {

/// Nothing if an offset would overflow. Throws unless there is a stride for each axis.
std::optional<Reach> checked_reach(const Dims& shape, const Dims& strides);

/// The bytes of a contiguous tensor. Throws as `element_count` does, or if no tensor can hold the
/// dtype.
std::size_t bytes_for(StorageType dtype, const Dims& shape);

/// Whether a 32-bit index holds the value with room to spare.
inline bool fits_32_bit_index(std::int64_t value) {
  return -max_32_bit_index <= value && value <= max_32_bit_index;
}

/// Whether that holds for each extent and stride, and for the span of the axes that are not empty.
bool offsets_fit_32_bits(const Dims& shape, const Dims& strides);

/// The last axis, of those not in `strided`, that is not dense: whose stride is not the extent
/// times the stride of the next axis, or for the last axis, 1.
std::optional<int> last_axis_not_dense(const Tensor& tensor, std::bitset<max_rank> strided);

} // namespace kiln::detail

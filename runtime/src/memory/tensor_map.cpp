// The rules are those of cuTensorMapEncodeTiled, checked here so that every device has them.
#include "runtime/src/memory/tensor_map.hpp"

#include "ir/src/ops/geometry.hpp"

#include <algorithm>
#include <utility>

namespace kiln {
namespace detail {

std::string_view obstacle_to_map(const Tensor& tensor) {
  constexpr std::int64_t longest_axis = std::int64_t{1} << 31; // Coordinates are i32.
  constexpr std::int64_t longest_stride = (std::int64_t{1} << 40) - swizzle_piece_bytes;
  if (tensor.rank() == 0 || std::cmp_greater(tensor.rank(), BoxGeometry::max_rank)) {
    return "it needs 1 to 5 axes";
  }
  if (tensor.size() == 0 || std::ranges::max(tensor.shape()) > longest_axis) {
    return "each axis needs 1 to 2^31 elements";
  }
  if (tensor.address() % swizzle_piece_bytes != 0) {
    return "its address must be a multiple of 16 bytes";
  }
  if (tensor.shape()[-1] != 1 && tensor.strides()[-1] != 1) {
    return "its last axis must be contiguous";
  }
  const Dims strides = mapped_strides(tensor);
  const bool are_whole = std::all_of(strides.begin(), strides.end() - 1, [&](std::int64_t stride) {
    return stride >= 0 && stride <= longest_stride && stride % swizzle_piece_bytes == 0;
  });
  return are_whole ? "" : "its outer strides must be multiples of 16 bytes, from 0 to below 2^40";
}

std::string_view obstacle_to_store(const Tensor& tensor) {
  const std::string_view obstacle = obstacle_to_map(tensor);
  if (obstacle.empty() && tensor.shape()[-1] * size_of(tensor.dtype()) % swizzle_piece_bytes != 0) {
    return "its rows must be multiples of 16 bytes, or a store would write past their ends";
  }
  return obstacle;
}

Dims mapped_strides(const Tensor& tensor) {
  const auto bytes = static_cast<std::int64_t>(size_of(tensor.dtype()));
  Dims strides = tensor.strides();
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    strides[axis] = tensor.shape()[axis] == 1 ? swizzle_piece_bytes : strides[axis] * bytes;
  }
  strides[-1] = bytes;
  return strides;
}

} // namespace detail

bool allows_tma_load(const Tensor& tensor) { return detail::obstacle_to_map(tensor).empty(); }

bool allows_tma_store(const Tensor& tensor) { return detail::obstacle_to_store(tensor).empty(); }

} // namespace kiln

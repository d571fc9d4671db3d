// The driver lists axes from the innermost, and takes no stride for that one.
#include "runtime/src/cuda/tensor_map.hpp"

#include "ir/src/ops/geometry.hpp"
#include "runtime/src/access.hpp"
#include "runtime/src/tensor_map.hpp"

#include <array>
#include <bit>

namespace kiln::detail::cuda {
namespace {

static_assert(sizeof(CUtensorMap) == tensor_map_bytes);

/// TMA only moves bits, so their width is all that it needs. By the logarithm of the bytes.
constexpr std::array map_types{CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                               CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};

/// In the order of Swizzle.
constexpr std::array map_swizzles{CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_32B,
                                  CU_TENSOR_MAP_SWIZZLE_64B, CU_TENSOR_MAP_SWIZZLE_128B};

/// Drivers up to 13.1 set a bit in the map of a small tensor that NVIDIA's own CUTLASS clears.
void mend_small_map(const Driver& driver, const Tensor& tensor, CUtensorMap& map) {
  constexpr int last_affected_driver = 13010;
  constexpr std::size_t first_unaffected_bytes = std::size_t{128} << 10;
  int version = 0;
  if (static_cast<std::size_t>(Access::reach(tensor).size()) * size_of(tensor.dtype()) <
      first_unaffected_bytes) {
    driver.driver_version(&version);
    map.opaque[1] &= version <= last_affected_driver ? ~(1ULL << 21U) : ~0ULL;
  }
}

} // namespace

CUtensorMap encode_map(Gpu& gpu, const MapSlot& slot, const Tensor& tensor) {
  const Dims strides = mapped_strides(tensor);
  std::array<cuuint64_t, BoxGeometry::max_rank> extents{};
  std::array<cuuint64_t, BoxGeometry::max_rank> bytes{};
  std::array<cuuint32_t, BoxGeometry::max_rank> box{};
  std::array<cuuint32_t, BoxGeometry::max_rank> steps{};
  for (int i = 0; i < tensor.rank(); ++i) {
    const int axis = tensor.rank() - 1 - i;
    extents[i] = tensor.shape()[axis];
    bytes[i] = strides[axis];
    box[i] = static_cast<cuuint32_t>(slot.box[axis]);
    steps[i] = 1;
  }
  CUtensorMap map{};
  gpu.check(gpu.driver().encode_map(
                &map, map_types.at(std::countr_zero(size_of(tensor.dtype()))), tensor.rank(),
                pointer_to(tensor.address()), extents.data(), &bytes[1], box.data(), steps.data(),
                CU_TENSOR_MAP_INTERLEAVE_NONE,
                map_swizzles.at(static_cast<std::size_t>(slot.swizzle)),
                CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
            "encode a tensor map");
  mend_small_map(gpu.driver(), tensor, map);
  return map;
}

} // namespace kiln::detail::cuda

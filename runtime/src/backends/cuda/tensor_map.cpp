// The driver lists axes from the innermost, and takes no stride for that one.
#include "runtime/src/backends/cuda/tensor_map.hpp"

#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/window.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/tensor_map.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace kiln::detail::cuda {
namespace {

static_assert(sizeof(CUtensorMap) == tensor_map_bytes);

template <class T> using ByAxis = std::array<T, BoxGeometry::max_rank>;

constexpr ByAxis<cuuint32_t> unit_steps{1, 1, 1, 1, 1};
constexpr CUtensorMapL2promotion promotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B;

/// A copy moves bits, so only their width matters. `tma_add` must know floats from integers.
CUtensorMapDataType map_type(StorageType dtype) {
  if (dtype == f16 || dtype == bf16) {
    return dtype == f16 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  }
  constexpr std::array by_width{CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
  return dtype == f32 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32
                      : by_width.at(std::countr_zero(size_of(dtype)));
}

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

/// What both kinds of map say of a tensor and of shared memory.
struct MapBasis {
  MapBasis(const MapSlot& slot, const Tensor& tensor, Address address)
      : type(map_type(tensor.dtype())), rank(tensor.rank()), data(pointer_to(address)),
        swizzle(map_swizzles.at(static_cast<std::size_t>(slot.swizzle))) {
    std::ranges::reverse_copy(tensor.shape(), extents.begin());
    std::ranges::reverse_copy(mapped_strides(tensor), strides.begin());
  }

  CUtensorMapDataType type;
  cuuint32_t rank;
  void* data;
  CUtensorMapSwizzle swizzle;
  ByAxis<cuuint64_t> extents{};
  ByAxis<cuuint64_t> strides{};
};

CUresult encode_tiled(const Driver& driver, const MapSlot& slot, const MapBasis& basis,
                      CUtensorMap& map) {
  ByAxis<cuuint32_t> box{};
  std::ranges::reverse_copy(slot.box, box.begin());
  if (slot.is_remainder) {
    box[1] = static_cast<cuuint32_t>(
        remainder_rows(static_cast<std::int64_t>(basis.extents[1]), box[1]));
  }
  return driver.encode_map(&map, basis.type, basis.rank, basis.data, basis.extents.data(),
                           &basis.strides[1], box.data(), unit_steps.data(),
                           CU_TENSOR_MAP_INTERLEAVE_NONE, basis.swizzle, promotion,
                           CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

/// The corners go innermost first too, though cuda.h lists them the other way.
CUresult encode_im2col(const Driver& driver, const MapSlot& slot, const MapBasis& basis,
                       CUtensorMap& map) {
  std::array<int, max_window_axes> lower{};
  std::array<int, max_window_axes> upper{};
  ByAxis<cuuint32_t> steps = unit_steps;
  for (std::size_t i = 0; i < slot.window.size(); ++i) {
    const WindowAxis& axis = slot.window[slot.window.size() - 1 - i];
    lower[i] = static_cast<int>(lower_corner(axis));
    upper[i] = static_cast<int>(upper_corner(axis));
    steps[i + 1] = static_cast<cuuint32_t>(axis.stride);
  }
  const auto pixels = static_cast<cuuint32_t>(slot.box[0]);
  const auto channels = static_cast<cuuint32_t>(slot.box[1]);
  return driver.encode_im2col_map(&map, basis.type, basis.rank, basis.data, basis.extents.data(),
                                  &basis.strides[1], lower.data(), upper.data(), channels, pixels,
                                  steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, basis.swizzle,
                                  promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

} // namespace

CUtensorMap encode_map(Gpu& gpu, const MapSlot& slot, const PlacedTensor& tensor) {
  const auto encode = slot.window.empty() ? encode_tiled : encode_im2col;
  CUtensorMap map{};
  gpu.check(encode(gpu.driver(), slot, MapBasis(slot, *tensor.layout, tensor.address), map),
            "encode a tensor map");
  mend_small_map(gpu.driver(), *tensor.layout, map);
  return map;
}

} // namespace kiln::detail::cuda

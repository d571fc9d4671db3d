// Translates dtypes, devices and layouts, and trusts no field of a foreign tensor.
#include "ir/src/fail.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/layout.hpp"

#include <kiln/dlpack.hpp>

#include <llvm/Support/MathExtras.h>

#include <charconv>
#include <cstring>

namespace kiln {
namespace detail::dlpack {
namespace {

// The header of DLPack 0.6 has no names for these.
constexpr std::uint8_t bool_code = 6;
constexpr std::uint8_t e4m3_code = 10;
constexpr std::uint8_t e5m2_code = 12;

struct Encoding {
  StorageType dtype;
  std::uint8_t code;
  std::uint8_t bits;
};

constexpr auto encodings = std::to_array<Encoding>({{f32, kDLFloat, 32},
                                                    {f16, kDLFloat, 16},
                                                    {f64, kDLFloat, 64},
                                                    {bf16, kDLBfloat, 16},
                                                    {e4m3, e4m3_code, 8},
                                                    {e5m2, e5m2_code, 8},
                                                    {boolean, bool_code, 8},
                                                    {i8, kDLInt, 8},
                                                    {i16, kDLInt, 16},
                                                    {i32, kDLInt, 32},
                                                    {i64, kDLInt, 64},
                                                    {u8, kDLUInt, 8},
                                                    {u16, kDLUInt, 16},
                                                    {u32, kDLUInt, 32},
                                                    {u64, kDLUInt, 64}});

bool has_memory(const Device& device) { return Access::state(device).backend().info().has_memory; }

DLDevice place_of(const Device& device) {
  constexpr std::string_view gpu = "cuda:";
  const std::string& name = device.name();
  if (!name.starts_with(gpu)) {
    return {.device_type = kDLCPU, .device_id = 0};
  }
  DLDevice place{.device_type = kDLCUDA, .device_id = 0};
  std::from_chars(name.data() + gpu.size(), name.data() + name.size(), place.device_id);
  return place;
}

void require_reach(const Device& device, const DLDevice& given) {
  std::int32_t type = 0; // A later version's device may be no value of this header's enum.
  std::memcpy(&type, &given.device_type, sizeof type);
  const DLDevice own = place_of(device);
  const bool is_own =
      type == own.device_type && (type == kDLCPU || given.device_id == own.device_id);
  const bool is_everywhere = type == kDLCUDAHost || type == kDLCUDAManaged;
  if (is_own || is_everywhere || !has_memory(device)) {
    return;
  }
  std::string place = fmt::format("on a device of type {}", type);
  if (type == kDLCPU) {
    place = "in host memory";
  } else if (type == kDLCUDA) {
    place = fmt::format("on cuda:{}", given.device_id);
  }
  fail(ErrorKind::InvalidArgument, "a DLTensor {} cannot be used on {}; move it there first", place,
       device.name());
}

Dims dims_at(const std::int64_t* values, int count) {
  Dims dims;
  for (const std::int64_t value : std::span(values, count)) {
    dims.push_back(value);
  }
  return dims;
}

Dims shape_of(const DLTensor& tensor) {
  if (tensor.ndim < 0 || tensor.ndim > max_rank) {
    fail(ErrorKind::InvalidArgument, "a DLTensor has {} axes; a tensor has 0 to {}", tensor.ndim,
         max_rank);
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr) {
    fail(ErrorKind::InvalidArgument, "a DLTensor has {} axes and a null shape", tensor.ndim);
  }
  Dims shape = dims_at(tensor.shape, tensor.ndim);
  if (tensor.dtype.lanes > 1) {
    shape.push_back(tensor.dtype.lanes);
  }
  return shape;
}

/// DLPack's strides count whole vectors.
Dims strides_of(const DLTensor& tensor) {
  Dims strides = dims_at(tensor.strides, tensor.ndim);
  if (tensor.dtype.lanes == 1) {
    return strides;
  }
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    if (llvm::MulOverflow<std::int64_t>(strides[axis], tensor.dtype.lanes, strides[axis]) != 0) {
      fail(ErrorKind::InvalidArgument, "a DLTensor's stride of {} reaches past any memory",
           tensor.strides[axis]);
    }
  }
  strides.push_back(1);
  return strides;
}

/// What an exported DLTensor points into. The tensor goes first, in the order of the stream.
struct Export {
  Stream stream;
  Tensor tensor;
  std::array<std::int64_t, max_rank> shape{};
  std::array<std::int64_t, max_rank> strides{};
  DLTensor view{};
};

} // namespace
} // namespace detail::dlpack

Tensor from_dlpack(const Stream& stream, const DLTensor& tensor, std::shared_ptr<void> owner) {
  detail::dlpack::require_reach(stream.device(), tensor.device);
  const StorageType dtype = from_dlpack(tensor.dtype);
  const Dims shape = detail::dlpack::shape_of(tensor);
  const auto base = reinterpret_cast<std::uintptr_t>(tensor.data);
  if (tensor.byte_offset > ~base) {
    fail(ErrorKind::InvalidArgument, "a DLTensor's byte_offset of {} is past any memory",
         tensor.byte_offset);
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is the device's address, not the host's.
  void* first = base == 0 ? nullptr : reinterpret_cast<void*>(base + tensor.byte_offset);
  return stream.wrap(first, dtype, shape,
                     tensor.strides == nullptr ? row_major_strides(shape)
                                               : detail::dlpack::strides_of(tensor),
                     std::move(owner));
}

std::shared_ptr<DLTensor> to_dlpack(const Stream& stream, const Tensor& tensor) {
  if (!detail::dlpack::has_memory(stream.device())) {
    fail(ErrorKind::InvalidArgument,
         "cannot export a tensor of {}, which has no memory; use cuda or sim for results",
         stream.device().name());
  }
  void* data = stream.native_pointer(tensor);
  const auto kept =
      std::make_shared<detail::dlpack::Export>(detail::dlpack::Export{stream, tensor});
  std::ranges::copy(tensor.shape(), kept->shape.begin());
  std::ranges::copy(tensor.strides(), kept->strides.begin());
  kept->view = {.data = tensor.size() == 0 ? nullptr : data,
                .device = detail::dlpack::place_of(stream.device()),
                .ndim = tensor.rank(),
                .dtype = to_dlpack(tensor.dtype()),
                .shape = kept->shape.data(),
                .strides = kept->strides.data(),
                .byte_offset = 0};
  return {kept, &kept->view};
}

StorageType from_dlpack(DLDataType dtype) {
  for (const detail::dlpack::Encoding& encoding : detail::dlpack::encodings) {
    if (encoding.code == dtype.code && encoding.bits == dtype.bits && dtype.lanes > 0) {
      return encoding.dtype;
    }
  }
  fail(ErrorKind::InvalidArgument,
       "there is no dtype with DLPack's code {}, {} bits and {} lanes; convert the tensor "
       "to a bool, an integer or a real float of whole bytes",
       dtype.code, dtype.bits, dtype.lanes);
}

DLDataType to_dlpack(StorageType dtype) {
  using detail::dlpack::encodings;
  const auto* found = std::ranges::find(encodings, dtype, &detail::dlpack::Encoding::dtype);
  if (found == encodings.end()) {
    fail(ErrorKind::InvalidArgument, "DLPack has no {}; use i32 or i64", name_of(dtype));
  }
  return {.code = found->code, .bits = found->bits, .lanes = 1};
}

} // namespace kiln

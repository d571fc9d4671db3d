// Sizes and conversions of host arrays.
#include "array.hpp"

#include "fail.hpp"

#include <algorithm>

namespace kiln::cli {
namespace {

/// The address space of the largest machines.
constexpr std::size_t max_bytes = std::size_t{1} << 56;

} // namespace

StorageType parse_element_dtype(std::string_view name) {
  const StorageType dtype = parse_dtype(name);
  if (dtype == index_type) {
    fail("a tensor cannot hold the dtype index; use i32 or i64");
  }
  return dtype;
}

std::size_t byte_count(StorageType dtype, const Dims& shape) {
  if (std::ranges::count(shape, 0) > 0) {
    return 0;
  }
  std::size_t bytes = size_of(dtype);
  for (const std::int64_t extent : shape) {
    if (static_cast<std::size_t>(extent) > max_bytes / bytes) {
      fail("{} {} is too large for any memory; check the shape", name_of(dtype), to_string(shape));
    }
    bytes *= extent;
  }
  return bytes;
}

Array convert(Array array, StorageType dtype) {
  if (array.dtype == dtype) {
    return array;
  }
  const std::size_t count = array.size();
  const std::size_t width = size_of(dtype);
  Array result{dtype, array.shape, std::vector<std::byte>(count * width)};
  for (std::size_t i = 0; i < count; ++i) {
    array[i].cast(dtype).write(&result.bytes[i * width]);
  }
  return result;
}

} // namespace kiln::cli

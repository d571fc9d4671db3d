// A tensor's elements in host memory.
#pragma once

#include <kiln/ir/scalar.hpp>
#include <kiln/runtime/dims.hpp>

#include <cstddef>
#include <string_view>
#include <vector>

namespace kiln::cli {

struct Array {
  StorageType dtype;
  Dims shape;
  /// Little-endian, in row-major order.
  std::vector<std::byte> bytes{};

  [[nodiscard]] std::size_t size() const { return bytes.size() / size_of(dtype); }
  [[nodiscard]] Scalar operator[](std::size_t position) const {
    return Scalar::read(&bytes[position * size_of(dtype)], dtype);
  }
};

/// Like `parse_dtype`, for the dtypes that a tensor can hold.
StorageType parse_element_dtype(std::string_view name);

/// The bytes that such an array takes. Throws if no memory could hold them.
std::size_t byte_count(StorageType dtype, const Dims& shape);

/// Converts each element as `cast` does in a kernel.
Array convert(Array array, StorageType dtype);

} // namespace kiln::cli

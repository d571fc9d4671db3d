// The Python dict literal that describes the array in a .npy file.
#pragma once

#include <kiln/ir/dtype.hpp>
#include <kiln/runtime/dims.hpp>

#include <string>
#include <string_view>

namespace kiln::cli {

struct NpyHeader {
  StorageType dtype = StorageType::Bool;
  Dims shape{};
  bool is_big_endian = false;
  bool is_column_major = false;
};

/// Throws if the text is malformed, or describes an array that no tensor can hold.
NpyHeader parse_npy_header(std::string_view text);

/// The dict for a little-endian, row-major array. NumPy must have the dtype.
std::string format_npy_header(StorageType dtype, const Dims& shape);

} // namespace kiln::cli

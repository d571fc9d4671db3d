// NumPy's file format for one array.
#pragma once

#include "array.hpp"

#include <string>

namespace kiln::cli {

/// Reads versions 1 to 3, in either byte order and either axis order, from a file or a pipe.
/// The path "-" is standard input.
Array read_npy(const std::string& path);

/// What stands before the array's bytes in a file of version 1. NumPy must have the dtype.
std::string npy_preamble(const Array& array);

} // namespace kiln::cli

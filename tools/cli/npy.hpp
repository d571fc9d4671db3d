// NumPy's file format for one array.
#pragma once

#include "array.hpp"

#include <string>

namespace kiln::cli {

/// Reads versions 1 to 3, in either byte order and either axis order, from a file or a pipe.
/// The path "-" is standard input.
Array read_npy(const std::string& path);

/// Writes version 1, as `write_file` does. NumPy must have the dtype.
void write_npy(const std::string& path, const Array& array);

} // namespace kiln::cli

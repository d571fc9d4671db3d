// An array as people read it.
#pragma once

#include "array.hpp"

#include <string>

namespace kiln::cli {

/// Nested brackets as NumPy prints them, with "..." for the middle of a large array. An array of
/// rank 0 is its bare number.
std::string to_text(const Array& array);

} // namespace kiln::cli

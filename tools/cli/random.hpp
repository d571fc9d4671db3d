// Seeded random operands.
#pragma once

#include "array.hpp"

#include <cstdint>

namespace kiln::cli {

/// Non-zero floats from -1 to 1, integers of magnitude 1 to 100, or bools. A seed gives the same
/// elements on every machine.
Array random_array(StorageType dtype, const Dims& shape, std::uint64_t seed);

} // namespace kiln::cli

// How a matmul or a convolution multiplies f32.
#pragma once

#include <cstdint>

namespace kiln::ops {

/// Other dtypes than f32 ignore it.
enum class Precision : std::uint8_t {
  Full,   ///< With no tensor core.
  Tf32,   ///< The tensor cores may cut each factor to 10 bits of fraction.
  Tf32x3, ///< They may take three products of each factor's two halves, within `Full`'s bound.
};

} // namespace kiln::ops

// The dtypes in which the library adds up, and those that it gives.
#pragma once

#include <kiln/ir/dtype.hpp>

#include <cmath>
#include <limits>

namespace kiln::detail {

/// Of a sum, a product or a running sum: NumPy's, but f32 for fp8, which would saturate.
inline StorageType summed_dtype(StorageType input) {
  if (kind_of(input) == Kind::Float) {
    return is_fp8(input) ? f32 : input;
  }
  return has_sign(input) || input == boolean ? i64 : u64;
}

/// What those accumulate in. Integers wrap only if their output is no float.
inline StorageType total_dtype(StorageType input, StorageType output) {
  if (kind_of(input) == Kind::Float) {
    return input == f64 || size_of(output) == 8 ? f64 : f32;
  }
  return kind_of(output) == Kind::Float ? f64 : summed_dtype(input);
}

/// Whether a host number keeps its size and its leading digits as an f32.
inline bool is_in_range_of_f32(double number) {
  using Limits = std::numeric_limits<float>;
  return !std::isfinite(number) || number == 0 ||
         (std::abs(number) >= Limits::min() && std::abs(number) <= Limits::max());
}

} // namespace kiln::detail

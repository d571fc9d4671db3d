// Running sums.
#pragma once

#include <kiln/runtime/stream.hpp>

#include <optional>
#include <string>

namespace kiln::ops {

/// For `cumsum`.
struct CumsumOptions {
  /// A negative one counts from the end. With none, the elements are taken in row-major order, and
  /// the result has one axis.
  std::optional<int> axis{};
  /// "autotune", "heuristic", or a routine with knobs, as in "tree,units=256". Empty for the
  /// default.
  std::string strategy{};
};

/// The sum of each element of any view and those before it along the axis. As in NumPy, a float
/// keeps its dtype, an unsigned integer gives u64, and a signed one or a bool gives i64. But fp8
/// gives f32. Floats accumulate in at least f32, and one plan gives the same bits on every run.
[[nodiscard]] KILN_API Tensor cumsum(const Stream& stream, const Tensor& x,
                                     const CumsumOptions& options = {});

/// Writes to `out`, and casts each sum to its dtype. It may be the same view as `x`, but may not
/// otherwise overlap it.
KILN_API void cumsum(const Stream& stream, const Tensor& x, const Tensor& out,
                     const CumsumOptions& options = {});

} // namespace kiln::ops

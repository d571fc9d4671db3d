// The sum of all of a tensor's elements.
#pragma once

#include <kiln/runtime/stream.hpp>

#include <cstdint>
#include <optional>
#include <string_view>

namespace kiln {
namespace detail {
struct SumAccess;
} // namespace detail

/// How `ops::sum` divides its work. The default suits the size and the device.
class KILN_API SumStrategy {
public:
  /// One kernel, in which many cubes work in parallel and each unit adds `n` elements, rounded
  /// up to whole vectors. Throws unless `n` is positive.
  static SumStrategy OneShot(std::int64_t n); // NOLINT(readability-identifier-naming)

  /// Reads "one-shot" or "one-shot:N".
  static SumStrategy parse(std::string_view text);

private:
  friend struct detail::SumAccess;

  std::optional<std::int64_t> elements_per_unit_;
};

namespace ops {

/// Sums any view into a new tensor of rank 0. As in NumPy, a float keeps its dtype, an unsigned
/// integer gives u64, and a signed one or a bool gives i64. Floats accumulate in at least f32,
/// and the same call gives the same bits on every run.
[[nodiscard]] KILN_API Tensor sum(const Stream& stream, const Tensor& x,
                                  const SumStrategy& strategy = {});

/// Writes the sum to the one element of `out`. The accumulator is cast to its dtype.
KILN_API void sum(const Stream& stream, const Tensor& x, const Tensor& out,
                  const SumStrategy& strategy = {});

} // namespace ops
} // namespace kiln

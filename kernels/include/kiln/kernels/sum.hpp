// Sums. As in NumPy, a float keeps its dtype, an unsigned integer gives u64, and a signed one or a
// bool gives i64. But fp8, which would saturate, gives f32.
#pragma once

#include <kiln/kernels/reduce.hpp>

namespace kiln {

// NOLINTBEGIN(readability-identifier-naming)

/// How the sum of a whole tensor divides its work. The default is a stored winner. With none, it is
/// `Autotune` if the device's options say so, and else one shot that suits the size and the device.
class KILN_API SumStrategy {
public:
  /// One kernel, in which many cubes work in parallel and each unit adds `n` elements, rounded
  /// up to whole vectors. Throws unless `n` is positive.
  static SumStrategy OneShot(std::int64_t n);
  /// Several kernels, each under `stage`: the first sums parts of the input into wide
  /// intermediates, and the last sums those.
  static SumStrategy Chained(const KernelReduceStrategy& stage = {});
  /// A stored winner. With none, it times one shot at several counts of cubes, and `Chained`.
  static SumStrategy Autotune();
  /// The default's one shot whatever is stored, so that every process gets the same bits.
  static SumStrategy Deterministic();
  /// Reads "one-shot[:N]", "chained[:ROUTINE]", or what `KernelReduceStrategy::parse` reads.
  static SumStrategy parse(std::string_view text);

  /// What `parse` reads. It is empty for the default.
  [[nodiscard]] const std::string& text() const { return text_; }

private:
  std::string text_;
};

// NOLINTEND(readability-identifier-naming)

namespace ops {

/// Of all the elements, in a new tensor of rank 0.
[[nodiscard]] KILN_API Tensor sum(const Stream& stream, const Tensor& x,
                                  const SumStrategy& strategy = {});
/// Of all the elements, in the one element of `out`.
KILN_API void sum(const Stream& stream, const Tensor& x, const Tensor& out,
                  const SumStrategy& strategy = {});

/// Over some axes, as in `sum(stream, x, {.axes = {1}})`.
[[nodiscard]] KILN_API Tensor sum(const Stream& stream, const Tensor& x,
                                  const ReduceOptions& options);
KILN_API void sum(const Stream& stream, const Tensor& x, const Tensor& out,
                  const ReduceOptions& options);

} // namespace ops
} // namespace kiln

// Tensors of random numbers, from the language's Philox.
#pragma once

#include <kiln/runtime/stream.hpp>

#include <optional>

namespace kiln::ops {

/// A call takes one of the two. Its numbers follow from that alone, on any device.
struct RandomOptions {
  /// 0 by default. Each call with one seed gives the same numbers.
  std::optional<std::int64_t> seed{};
  /// Two i64 on the device: a seed and a counter. Each call adds 1 to the counter, and so does each
  /// replay of a captured one.
  std::optional<Tensor> state{};
};

/// Fills any view of f16, bf16 or f32 with numbers that are uniform in [0, 1).
KILN_API void uniform(const Stream& stream, const Tensor& out, const RandomOptions& options = {});
/// The same, with a mean of 0 and a variance of 1. Their last bits differ between devices.
KILN_API void normal(const Stream& stream, const Tensor& out, const RandomOptions& options = {});

} // namespace kiln::ops

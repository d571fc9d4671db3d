// Sorting, the greatest elements of each row, and sampling from logits.
//
// NaN is the greatest number, -0 equals +0, and equal elements keep their order.
#pragma once

#include <kiln/kernels/random.hpp>

namespace kiln::ops {

/// Some elements of each row, and their i64 positions in it.
struct Ranked {
  Tensor values;
  Tensor indices;
};

/// For `sort`.
struct SortOptions {
  /// A negative one counts from the end.
  int axis = -1;
  bool descending = false;
};

/// Sorts each row along the axis. `x` is any view, of any dtype.
[[nodiscard]] KILN_API Ranked sort(const Stream& stream, const Tensor& x,
                                   const SortOptions& options = {});
/// Into `out`, which may not overlap `x`.
KILN_API void sort(const Stream& stream, const Tensor& x, const Ranked& out,
                   const SortOptions& options = {});

/// For `topk`.
struct TopkOptions {
  /// From 0 to the length of a row. It must be given.
  std::optional<std::int64_t> k{};
  int axis = -1;
};

/// The first `k` of a descending sort.
[[nodiscard]] KILN_API Ranked topk(const Stream& stream, const Tensor& x,
                                   const TopkOptions& options);
KILN_API void topk(const Stream& stream, const Tensor& x, const Ranked& out,
                   const TopkOptions& options);

/// For `sample`. The temperature applies first, then `top_k`, and then `top_p`.
struct SampleOptions {
  /// What the logits are divided by: 1 by default. With 0, the best token is taken.
  std::optional<double> temperature{};
  /// Keeps only so many of the best tokens. With 0, all are kept.
  std::optional<std::int64_t> top_k{};
  /// Keeps the fewest best tokens that have this share of the remaining probability, and at least
  /// one.
  std::optional<double> top_p{};
  /// Each takes the place of one of those, with a number for each row.
  std::optional<Tensor> temperatures{};
  std::optional<Tensor> top_ks{};
  std::optional<Tensor> top_ps{};
  /// As those of `RandomOptions`.
  std::optional<std::int64_t> seed{};
  std::optional<Tensor> state{};
};

/// Draws an i64 position along the last axis of each row, with the probabilities of its softmax.
[[nodiscard]] KILN_API Tensor sample(const Stream& stream, const Tensor& logits,
                                     const SampleOptions& options = {});
KILN_API void sample(const Stream& stream, const Tensor& logits, const Tensor& out,
                     const SampleOptions& options = {});

} // namespace kiln::ops

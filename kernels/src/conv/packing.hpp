// Copies of the input or the weights whose channels lie side by side, aligned for wide loads.
#pragma once

#include "kernels/src/conv/problem.hpp"

namespace kiln::detail::conv {

/// A contiguous copy with its channels last, in which zeros fill up each group's.
struct Packing {
  std::int64_t groups;
  /// Of each group.
  std::int64_t channels;
};

/// With each group's channels made a multiple of so many bytes.
Packing aligned_packing(const Tensor& tensor, std::int64_t groups, int bytes);

/// That in which weights with zeros in their gaps lie.
Packing prepared_packing(const Tensor& weights);

/// A view with the packing's shape, if the tensor's own gaps have the zeros for it.
std::optional<Tensor> already_packed(const Tensor& tensor, Gaps gaps, const Packing& packing);

/// Queues the copy.
Tensor pack(const Stream& stream, const Tensor& tensor, const Packing& packing);

} // namespace kiln::detail::conv

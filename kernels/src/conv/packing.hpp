// Copies of the input or the weights whose channels lie side by side, aligned for wide loads.
#pragma once

#include "kernels/src/conv/problem.hpp"

namespace kiln::detail::conv {

/// A contiguous copy with its channels last, in which zeros fill up each group's.
struct Packing {
  std::int64_t groups;
  /// The channels of each group.
  std::int64_t channels;
  /// Whether no gap may lie between one tap's channels and the next's.
  bool is_dense = false;
};

/// A packing in which each group's channels take a multiple of so many bytes.
Packing aligned_packing(const Tensor& tensor, std::int64_t groups, int bytes);

/// The packing of prepared weights, whose gaps hold zeros.
Packing prepared_packing(const Tensor& weights);

/// A view with the packing's shape, if the tensor's own gaps have the zeros for it.
std::optional<Tensor> already_packed(const Tensor& tensor, GapContents gaps,
                                     const Packing& packing);

/// Queues the copy.
Tensor pack(const Stream& stream, const Tensor& tensor, const Packing& packing);

} // namespace kiln::detail::conv

// Puts the axes of a reduction's tensors in the order of memory, and on as few as will hold them.
#pragma once

#include "kernels/src/reduce/problem.hpp"
#include "kernels/src/reduce/steps.hpp"

namespace kiln::detail {

/// A shorter row has about as many elements at its edges as vectors between them.
inline constexpr std::int64_t least_vectors_between_edges = 8;

/// Views that give the same results. The reduced axes are all first, or all last.
struct Arrangement {
  std::vector<Tensor> inputs;
  /// They have only the kept axes.
  std::vector<Tensor> outputs;
  ReduceAxes axes;

  [[nodiscard]] bool ends_with_kept_axis() const {
    return !axes.kept.empty() && axes.kept[-1] == inputs.front().rank() - 1;
  }
};

/// The inputs have one shape, and so have the outputs. Input `guide` decides the order. If
/// positions are kept, the reduced axes are neither flipped nor sorted.
Arrangement arrange_axes(std::span<const Tensor> inputs, std::size_t guide,
                         std::span<const Tensor> outputs, const ReduceAxes& axes,
                         Positions positions);

/// The lanes of a load, and of a store.
struct VectorSizes {
  int input;
  int output;
};

/// Those that suit an arrangement whose tensors allow `widest`, for partial results of `fields`.
VectorSizes choose_vectors(const Arrangement& arranged, VectorSizes widest, int fields);

} // namespace kiln::detail

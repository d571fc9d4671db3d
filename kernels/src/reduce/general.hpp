// The general plan of reductions: a few ways to see the data, each with a few fixed teams.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/map/keyed_function.hpp"
#include "kernels/src/reduce/arrange.hpp"
#include "kernels/src/reduce/kernel.hpp"

namespace kiln::detail {

/// A FusedArgs, with its functions for scalars. An Arrangement has the views of its tensors.
struct FusedParts {
  std::span<const TensorOrScalar> inputs;
  const KeyedFunction& read;
  std::span<const TensorOrScalar> extras{};
  std::optional<KeyedFunction> write{};
};

/// The operands, with these views in the places of their tensors.
std::vector<TensorOrScalar> with_views(std::span<const TensorOrScalar> operands,
                                       std::span<const Tensor> views);

/// For a user's own hooks, whose ranks and vector sizes stay as they are.
void launch_general_hooks(const Stream& stream, const ReduceCall& call, Forms forms);

/// For a plain tensor. The call gives only the reduction, its options and its dtypes.
void launch_general_tensor(const Stream& stream, const ReduceCall& call,
                           const Arrangement& arranged, Forms forms);

/// The same for several.
void launch_general_fused(const Stream& stream, const ReduceCall& call, const Arrangement& arranged,
                          const FusedParts& parts, Forms forms);

} // namespace kiln::detail

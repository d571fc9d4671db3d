// Every reduction as an operation, whichever way its data is given.
#pragma once

#include "kernels/src/common/library.hpp"

#include <kiln/kernels/fused_args.hpp>

namespace kiln::detail {

/// A user's own ReduceArgs, with its arguments. The call's operands and outputs are its tensors.
struct UserHooks {
  const ReduceOperands* operands = nullptr;

  /// What the hooks compute is known only once they have been expanded.
  static void add_to(CallKey& key) { key.forbid_reuse(); }
};

/// The ReduceOptions but for their strategy, which is a call's own, and what else a call may have.
struct ReduceArguments {
  Dims axes{};
  bool keepdims = false;
  std::optional<StorageType> out_dtype{};
  bool accumulate = false;
  bool checked = true;
  /// Null for the operation's own.
  const Reduction* steps = nullptr;
  /// With neither, the data is the call's one operand.
  const FusedArgs* fused = nullptr;
  std::optional<UserHooks> hooks{};
};
using ReductionCall = ops::Call<ReduceArguments>;

/// The operation that takes one tensor.
const ops::TypedOperation<ReduceArguments>& reduction_operation(const Reduction& reduction);

} // namespace kiln::detail

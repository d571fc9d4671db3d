// The list of passes. General optimisation is NVRTC's job.
#include "ir/src/passes/pipeline.hpp"

#include "ir/src/function/verify.hpp"
#include "ir/src/passes/bounds_checks.hpp"
#include "ir/src/passes/canonical_order.hpp"
#include "ir/src/passes/common_subexpressions.hpp"
#include "ir/src/passes/dead_code.hpp"
#include "ir/src/passes/extent_division.hpp"
#include "ir/src/passes/fold.hpp"
#include "ir/src/passes/pack_shared.hpp"
#include "ir/src/passes/widen.hpp"

#include <array>

namespace kiln::detail {

std::span<const Pass> passes() {
  static constexpr auto all = std::to_array<Pass>({
      {"fold", "folds constants and applies identities", fold_constants},
      {"cse", "merges common subexpressions", merge_common_subexpressions},
      {"dce", "removes dead code", remove_dead_code},
      {"widen", "makes an i64 of each index that 32 bits may not hold", widen_indices},
      {"divide", "divides by a tensor's extents with a multiplication", speed_up_extent_divisions},
      {"order", "puts instructions in canonical order", order_canonically},
      {"pack", "packs shared memory by lifetime", pack_shared_memory},
      {"bounds", "adds a checked kernel's bounds checks", add_bounds_checks},
  });
  return all;
}

void canonicalize(Function& function) {
  verify(function); // Passes rely on what the Builder cannot see, such as a block never entered.
  order_canonically(function);
}

void run_passes(Function& function) {
  for (const Pass& pass : passes()) {
    pass.run(function);
  }
  verify(function);
}

} // namespace kiln::detail

// The list of passes. General optimisation is NVRTC's job.
#include "ir/src/passes/pipeline.hpp"

#include "ir/src/passes/canonical_order.hpp"
#include "ir/src/verify.hpp"

#include <array>

namespace kiln::detail {

std::span<const Pass> passes() {
  static constexpr auto all = std::to_array<Pass>({
      {"order", "puts instructions in canonical order", order_canonically},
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

// The list of passes. General optimisation is NVRTC's job.
#include "ir/src/passes/pipeline.hpp"

#include "ir/src/passes/canonical_order.hpp"
#include "ir/src/verify.hpp"

namespace kiln::detail {

void run_passes(Function& function) {
  verify(function); // Passes rely on what the Builder cannot see, such as a block never entered.
  order_canonically(function);
  verify(function);
}

} // namespace kiln::detail

// The list of passes. General optimisation is NVRTC's job.
#include "ir/src/passes/pipeline.hpp"

#include "ir/src/passes/canonical_order.hpp"
#include "ir/src/verify.hpp"

namespace kiln::detail {

void run_passes(Function& function) {
  order_canonically(function);
  verify(function);
}

} // namespace kiln::detail

// Which loops a fault ends.
#include "codegen/src/checks.hpp"

#include "ir/src/ops/op_table.hpp"

namespace kiln::detail {

bool ends_at_fault(const Function& function, ValueId loop) {
  bool may_fault = false;
  bool meets_others = false; // They would wait for it.
  for (const Block& block : function[loop].blocks) {
    walk(function, block, [&](ValueId id) {
      const Op op = function[id].op;
      may_fault = may_fault || is_checked(function[id]) || tests_divisor(function, function[id]);
      meets_others = meets_others || is_barrier(op) || info(op).effect == Effect::Collective ||
                     is_pipelining(op);
    });
  }
  return may_fault && !meets_others;
}

} // namespace kiln::detail

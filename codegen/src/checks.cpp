// Which loops a fault ends.
#include "codegen/src/checks.hpp"

#include "ir/src/ops/op_table.hpp"

namespace kiln::detail {

bool ends_at_fault(const Function& function, ValueId loop) {
  bool has_check = false;
  bool meets_others = false; // They would wait for it.
  for (const Block& block : function[loop].blocks) {
    walk(function, block, [&](ValueId id) {
      const Op op = function[id].op;
      has_check = has_check || is_checked(function[id]);
      meets_others = meets_others || (op >= Op::PlaneBarrier && op <= Op::ClusterBarrier) ||
                     info(op).effect == Effect::Collective || is_pipelining(op);
    });
  }
  return has_check && !meets_others;
}

} // namespace kiln::detail

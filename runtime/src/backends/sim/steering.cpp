// A backward slice from the branches and the accesses of loops.
#include "runtime/src/backends/sim/steering.hpp"

#include "ir/src/ops/op_table.hpp"

#include <algorithm>
#include <map>

namespace kiln::detail::sim {
namespace {

struct Slice {
  std::vector<ValueId> pending;
  /// What loops assign to each variable.
  std::multimap<ValueId, ValueId> assignments;
};

void find_roots(const Function& function, const Block& block, Slice& slice) {
  for (const ValueId id : block) {
    if (!is_loop(function[id].op)) {
      for (const Block& nested : function[id].blocks) {
        find_roots(function, nested, slice);
      }
      continue;
    }
    walk(function, {id}, [&](ValueId inner) {
      const Op op = function[inner].op;
      const llvm::ArrayRef<ValueId> operands = function[inner].operands;
      if (op == Op::Set) {
        slice.assignments.emplace(operands[0], operands[1]);
      } else if (is_access(op) || is_pipelining(op) || op == Op::Yield || op == Op::Assert ||
                 !function[inner].blocks.empty()) {
        slice.pending.push_back(inner);
      }
    });
  }
}

} // namespace

std::vector<ValueId> find_steering(const Function& function) {
  Slice slice;
  find_roots(function, function.body, slice);
  std::vector<bool> is_found(function.instructions.size());
  std::vector<ValueId> steering;
  while (!slice.pending.empty()) {
    const ValueId id = slice.pending.back();
    slice.pending.pop_back();
    if (is_found[index_of(id)]) {
      continue;
    }
    is_found[index_of(id)] = true;
    const Instruction& instruction = function[id];
    if (instruction.type.space == Space::Value || instruction.type.space == Space::Var) {
      steering.push_back(id);
    }
    std::ranges::copy(instruction.operands, std::back_inserter(slice.pending));
    for (auto [set, end] = slice.assignments.equal_range(id); set != end; ++set) {
      slice.pending.push_back(set->second);
    }
  }
  return steering;
}

} // namespace kiln::detail::sim

// Sends each instruction to the function that lowers it.
#include "codegen/src/llvm/statements.hpp"

#include "codegen/src/llvm/meetings.hpp"
#include "codegen/src/llvm/outlining.hpp"
#include "codegen/src/llvm/reports.hpp"
#include "ir/src/ops/op_table.hpp"

namespace kiln::detail::native {
namespace {

void lower_portable_body(Lowering& out, ValueId id) {
  const Instruction& ptx = out.function[id];
  lower_block(out, ptx.blocks[0]);
  if (yields(ptx, 0)) {
    out.define(id, out.value(out.function[ptx.blocks[0].back()].operands[0]));
  }
}

void lower_instruction(Lowering& out, ValueId id) {
  const Op op = out.function[id].op;
  if (tests_divisor(out.function, out.function[id])) {
    check_divisor(out, id);
  }
  if (is_elementwise(op)) {
    return lower_elementwise(out, id);
  }
  if (is_tensor_fact(op)) {
    return out.define(id, out.scalar_slot(out.signature.position[index_of(id)]));
  }
  if (is_atomic(op)) {
    return lower_atomic(out, id);
  }
  // clang-format off
  switch (op) {
  case Op::Constant: return lower_constant(out, id);
  case Op::Shared: case Op::Local: return lower_array(out, id);
  case Op::Var: case Op::Get: case Op::Set: return lower_variable(out, id);
  case Op::UnitPos: case Op::CubePos: case Op::CubeCount: case Op::AbsolutePos:
    return lower_position(out, id);
  case Op::Reinterpret: case Op::Extract: case Op::Join: case Op::Dot:
    return lower_across_lanes(out, id);
  case Op::Bounded: return lower_bounded(out, id);
  case Op::Load: return lower_load(out, id);
  case Op::Store: return lower_store(out, id);
  case Op::PlaneBarrier: case Op::Barrier: case Op::NamedBarrier: case Op::NamedArrive:
    return lower_barrier(out, id);
  case Op::Fence: out.b.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent); return;
  case Op::Shuffle: case Op::ShuffleXor: case Op::ShuffleUp: case Op::ShuffleDown:
    return lower_shuffle(out, id);
  case Op::Ballot: return lower_ballot(out, id);
  case Op::Elect: return lower_election(out, id);
  case Op::Print: return lower_print(out, id);
  case Op::Assert: return lower_assert(out, id);
  case Op::Ptx: case Op::PurePtx: return lower_portable_body(out, id);
  case Op::If: return lower_if(out, id);
  case Op::Guard: return lower_guard(out, id);
  case Op::For: case Op::While: return lower_loop(out, id);
  case Op::Break: case Op::Continue: case Op::Return: return lower_jump(out, id);
  // Parameters are read once, and a `yield` by its owner. The rest are hints to a GPU's scheduler,
  // or need a Feature that the verifier has refused.
  default: return;
  }
  // clang-format on
}

} // namespace

void lower_block(Lowering& out, const Block& block) {
  for (const ValueId id : block) {
    if (out.is_outlined[index_of(id)]) {
      lower_outlined(out, id, lower_instruction);
    } else {
      lower_instruction(out, id);
    }
  }
}

} // namespace kiln::detail::native

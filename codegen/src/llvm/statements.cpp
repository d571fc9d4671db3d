// Sends each instruction to the function that lowers it.
#include "codegen/src/llvm/statements.hpp"

#include "codegen/src/llvm/barriers.hpp"
#include "codegen/src/llvm/outlining.hpp"
#include "codegen/src/llvm/reports.hpp"
#include "ir/src/ops/op_rows.hpp"

namespace kiln::detail::native {
namespace {

void lower_portable_body(Lowering& out, ValueId id) {
  const Instruction& ptx = out.function[id];
  lower_block(out, ptx.blocks[0]);
  if (yields(ptx, 0)) {
    out.define(id, out.value(out.function[ptx.blocks[0].back()].operands[0]));
  }
}

void lower_tensor_fact(Lowering& out, ValueId id) {
  out.define(id, out.scalar_slot(out.signature.position[index_of(id)]));
}

void lower_fence(Lowering& out, ValueId /*id*/) {
  out.b.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
}

void lower_nothing(Lowering& /*out*/, ValueId /*id*/) {}

void refuse_lowering(Lowering& out, ValueId id) { unhandled(out.function[id].op); }

using Lowerer = void (*)(Lowering&, ValueId);

constexpr Lowerer choose_lowerer(const OpInfo& row) {
  if (row.is_in(is::elementwise)) {
    return lower_elementwise;
  }
  if (row.is_in(is::tensor_fact)) {
    return lower_tensor_fact;
  }
  if (row.is_in(is::atomic)) {
    return lower_atomic;
  }
  if (row.is_in(is::gpu_only)) {
    return refuse_lowering;
  }
  // clang-format off
  switch (row.op) {
  case Op::Constant: return lower_constant;
  case Op::Shared: case Op::Local: return lower_array;
  case Op::Var: case Op::Get: case Op::Set: return lower_variable;
  case Op::UnitPos: case Op::CubePos: case Op::CubeCount: case Op::AbsolutePos:
    return lower_position;
  case Op::Reinterpret: case Op::Extract: case Op::Join: case Op::Dot:
    return lower_across_lanes;
  case Op::Bounded: return lower_bounded;
  case Op::Load: case Op::LoadVector: return lower_load;
  case Op::Store: case Op::StoreVector: return lower_store;
  case Op::PlaneBarrier: case Op::Barrier: case Op::NamedBarrier: case Op::NamedArrive:
    return lower_barrier;
  case Op::Fence: return lower_fence;
  case Op::Shuffle: case Op::ShuffleXor: case Op::ShuffleUp: case Op::ShuffleDown:
    return lower_shuffle;
  case Op::Ballot: return lower_ballot;
  case Op::Elect: return lower_election;
  case Op::Print: return lower_print;
  case Op::Assert: return lower_assert;
  case Op::Ptx: case Op::PurePtx: return lower_portable_body;
  case Op::If: return lower_if;
  case Op::Guard: return lower_guard;
  case Op::For: case Op::While: return lower_loop;
  case Op::Break: case Op::Continue: case Op::Return: return lower_jump;
  // Parameters are read once, and a `yield` by its owner. The rest are hints to a GPU's scheduler.
  case Op::Parameter: case Op::Yield: case Op::Residency: case Op::AwaitPrevious:
  case Op::AllowNext: return lower_nothing;
  default: unhandled(row.op);
  }
  // clang-format on
}

constexpr OpDispatch lowerers(choose_lowerer);

void lower_instruction(Lowering& out, ValueId id) {
  if (tests_divisor(out.function, out.function[id])) {
    check_divisor(out, id);
  }
  lowerers[out.function[id].op](out, id);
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

// Atomics, a unit and a lane at a time. One thread runs a whole cube, so those on shared memory are
// plain loads and stores.
#include "codegen/src/llvm/accesses.hpp"
#include "codegen/src/llvm/statements.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

namespace kiln::detail::native {
namespace {

using llvm::AtomicOrdering;
using llvm::AtomicRMWInst;
using llvm::Value;

AtomicOrdering ordering_of(const Instruction& atomic) {
  constexpr std::array orderings{AtomicOrdering::Monotonic, AtomicOrdering::Acquire,
                                 AtomicOrdering::Release, AtomicOrdering::AcquireRelease};
  return orderings.at(atomic.attributes[0]);
}

/// What an atomic leaves in its element.
Value* updated(Builder& b, Op op, StorageType dtype, Value* old, Values operands) {
  const auto combined = [&](Op with) { return compute(b, with, dtype, {old, operands[0]}); };
  switch (op) {
  case Op::AtomicLoad: return old;
  case Op::AtomicAdd: return combined(Op::Add);
  case Op::AtomicMin: return combined(Op::Min);
  case Op::AtomicMax: return combined(Op::Max);
  case Op::AtomicAnd: return combined(Op::And);
  case Op::AtomicOr: return combined(Op::Or);
  case Op::AtomicXor: return combined(Op::Xor);
  case Op::AtomicIncrement: {
    Value* next = b.CreateAdd(old, b.getInt32(1));
    return b.CreateSelect(b.CreateICmpUGE(old, operands[0]), b.getInt32(0), next);
  }
  case Op::AtomicDecrement: {
    Value* next = b.CreateSub(old, b.getInt32(1)); // From 0, that is at least any limit.
    return b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, next, operands[0]);
  }
  case Op::AtomicCompareExchange: {
    Value* expected = bits_of(b, operands[0]);
    return b.CreateSelect(b.CreateICmpEQ(bits_of(b, old), expected), operands[1], old);
  }
  case Op::AtomicStore:
  case Op::AtomicExchange: return operands[0];
  default: unhandled(op);
  }
}

/// Gives the old bits, and whether they were the expected ones.
Value* compare_exchange(Builder& b, Value* address, Value* expected, Value* desired,
                        AtomicOrdering ordering) {
  return b.CreateAtomicCmpXchg(address, expected, bits_of(b, desired), llvm::MaybeAlign(), ordering,
                               llvm::AtomicCmpXchgInst::getStrongestFailureOrdering(ordering));
}

Value* update_in_loop(Lowering& out, const Instruction& atomic, StorageType dtype, Value* address,
                      Values operands) {
  Builder& b = out.b;
  llvm::Type* word = b.getIntNTy(8 * info(dtype).bytes);
  llvm::LoadInst* first = b.CreateLoad(word, address);
  first->setAtomic(AtomicOrdering::Monotonic);
  llvm::BasicBlock* attempt = out.new_block("attempt");
  llvm::BasicBlock* end = out.new_block("updated");
  out.enter(attempt);
  llvm::PHINode* expected = b.CreatePHI(word, 2);
  Value* old = b.CreateBitCast(expected, element_type(b, dtype));
  Value* outcome = compare_exchange(
      b, address, expected, updated(b, atomic.op, dtype, old, operands), ordering_of(atomic));
  expected->addIncoming(first, first->getParent());
  expected->addIncoming(b.CreateExtractValue(outcome, 0), attempt);
  b.CreateCondBr(b.CreateExtractValue(outcome, 1), end, attempt);
  out.enter(end);
  return old;
}

/// Gives the old value.
Value* update_tensor(Lowering& out, const Instruction& atomic, StorageType dtype, Value* address,
                     Values operands) {
  Builder& b = out.b;
  const AtomicOrdering ordering = ordering_of(atomic);
  llvm::Type* type = element_type(b, dtype);
  if (atomic.op == Op::AtomicLoad) {
    llvm::LoadInst* load = b.CreateLoad(type, address);
    load->setAtomic(ordering);
    return load;
  }
  if (atomic.op == Op::AtomicStore) {
    b.CreateStore(operands[0], address)->setAtomic(ordering);
    return operands[0];
  }
  if (atomic.op == Op::AtomicCompareExchange) {
    Value* outcome = compare_exchange(b, address, bits_of(b, operands[0]), operands[1], ordering);
    return b.CreateBitCast(b.CreateExtractValue(outcome, 0), type);
  }
  if (atomic.op == Op::AtomicExchange ||
      (atomic.op == Op::AtomicAdd && kind_of(dtype) == Kind::Int)) {
    return b.CreateAtomicRMW(atomic.op == Op::AtomicAdd ? AtomicRMWInst::Add : AtomicRMWInst::Xchg,
                             address, operands[0], llvm::MaybeAlign(), ordering);
  }
  return update_in_loop(out, atomic, dtype, address, operands);
}

Value* update_shared(Lowering& out, Op op, StorageType dtype, Value* address, Values operands) {
  Value* old = out.load(element_type(out.b, dtype), address);
  out.store(updated(out.b, op, dtype, old, operands), address);
  return old;
}

} // namespace

void lower_atomic(Lowering& out, ValueId id) {
  const Instruction& atomic = out.function[id];
  const MemoryAccess access = access_of(out, id);
  const StorageType dtype = access.type.dtype;
  llvm::SmallVector<Value*, 2> waiting;
  for (const ValueId operand : llvm::drop_begin(atomic.operands, 2)) {
    waiting.push_back(out.scratch(waiting.empty() ? Scratch::First : Scratch::Second));
    out.store(out.per_unit(operand), waiting.back());
  }
  llvm::Type* type = out.gang_type(access.type);
  Value* results = out.scratch(Scratch::Result);
  out.store(llvm::Constant::getNullValue(type), results);

  for_each_address(out, access, [&](Value* unit, Value* address) {
    for (int lane = 0; lane < access.type.lanes; ++lane) {
      const auto lane_at = [&](Value* element) {
        return out.address_of(element, {.dtype = dtype}, out.b.getInt64(lane));
      };
      const auto own = [&](Value* all) { return lane_at(out.address_of(all, access.type, unit)); };
      llvm::SmallVector<Value*, 2> operands;
      for (Value* all : waiting) {
        operands.push_back(out.load(element_type(out.b, dtype), own(all)));
      }
      Value* old = is_tensor(out.type_of(atomic.operands[0]))
                       ? update_tensor(out, atomic, dtype, lane_at(address), operands)
                       : update_shared(out, atomic.op, dtype, lane_at(address), operands);
      out.store(old, own(results));
    }
  });
  out.define(id, out.load(type, results));
}

} // namespace kiln::detail::native

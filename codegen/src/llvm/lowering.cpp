// Forms of values, masks, small pieces of control flow, and the workspace.
#include "codegen/src/llvm/lowering.hpp"

#include "codegen/src/llvm/entry_point.hpp"
#include "codegen/src/llvm/outlining.hpp"

#include <llvm/IR/MDBuilder.h>

namespace kiln::detail::native {
namespace {

using llvm::BasicBlock;
using llvm::Value;

/// The widest value of a gang.
constexpr std::size_t scratch_bytes = std::size_t{plane_units} * max_lanes * sizeof(std::uint64_t);
constexpr std::size_t scratch_count = static_cast<std::size_t>(Scratch::Result) + 1;

} // namespace

Lowering::Lowering(const Function& lowered, const Signature& layout, VectorFeatures host,
                   llvm::Function& into)
    : function(lowered), signature(layout), features(host), gangs(form_gangs(lowered)),
      is_outlined(choose_outlined(lowered)), entry(&into),
      b(BasicBlock::Create(into.getContext(), "entry", &into)),
      workspace_bytes(layout.shared_bytes), values_(lowered.instructions.size()),
      scratch_offset_(reserve(scratch_count * scratch_bytes)) {
  Value* scalars = read_launch(b.getPtrTy(), offsetof(LaunchBlock, scalars));
  for (const ScalarSlot& slot : signature.scalars) {
    scalars_.push_back(
        load(element_type(b, slot.dtype), b.CreatePtrAdd(scalars, b.getInt64(slot.offset))));
  }
  if (!function.header.strict) {
    llvm::FastMathFlags flags;
    flags.setAllowContract();
    b.setFastMathFlags(flags);
  }
}

llvm::Type* Lowering::unit_type(Type type) {
  llvm::Type* element = element_type(b, type.dtype);
  return type.lanes == 1 ? element : llvm::FixedVectorType::get(element, type.lanes);
}

llvm::Type* Lowering::gang_type(Type type) {
  return unit_type({.dtype = type.dtype, .lanes = type.lanes * gangs.size});
}

llvm::Type* Lowering::result_type(ValueId id) {
  return spread(id).is_varying() ? gang_type(type_of(id)) : unit_type(type_of(id));
}

Value* Lowering::ramp(Value* first, std::int64_t stride) {
  if (gangs.size == 1) {
    return first;
  }
  llvm::SmallVector<llvm::Constant*, plane_units> steps;
  for (int unit = 0; unit < gangs.size; ++unit) {
    steps.push_back(llvm::ConstantInt::getSigned(first->getType(), unit * stride));
  }
  return b.CreateAdd(b.CreateVectorSplat(gangs.size, first), llvm::ConstantVector::get(steps));
}

Value* Lowering::pick(Value* vector, int length, llvm::function_ref<int(int)> source) {
  if (!vector->getType()->isVectorTy()) {
    return length == 1 ? vector : b.CreateVectorSplat(length, vector);
  }
  if (length == 1) {
    return b.CreateExtractElement(vector, source(0));
  }
  llvm::SmallVector<int, 64> sources;
  for (int i = 0; i < length; ++i) {
    sources.push_back(source(i));
  }
  const auto old_length = llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
  return llvm::ShuffleVectorInst::isIdentityMask(sources, static_cast<int>(old_length))
             ? vector
             : b.CreateShuffleVector(vector, sources);
}

Value* Lowering::per_unit(ValueId id, int lanes) {
  const Spread own = spread(id);
  const int own_lanes = function[id].type.lanes;
  Value* source = own.is_ramp() ? ramp(value(id), own.stride) : value(id);
  return pick(source, gangs.size * lanes, [&](int i) {
    return (own.is_uniform() ? 0 : i / lanes * own_lanes) + (i % own_lanes);
  });
}

Value* Lowering::in_form_of(ValueId user, ValueId id, int lanes) {
  return spread(user).is_varying() ? per_unit(id, lanes)
                                   : pick(value(id), lanes, [](int i) { return i; });
}

llvm::ConstantInt* Lowering::all_units() { return b.getInt(llvm::APInt::getAllOnes(gangs.size)); }

Value* Lowering::mask_of(Value* bools) {
  // An inactive unit may have computed poison, and one bit of it would spoil the whole integer.
  Value* frozen = llvm::isa<llvm::Constant>(bools) ? bools : b.CreateFreeze(bools);
  llvm::Type* type = b.getIntNTy(gangs.size);
  return bools->getType()->isVectorTy() ? b.CreateBitCast(frozen, type)
                                        : b.CreateSExt(frozen, type);
}

Value* Lowering::lanes_of(Value* units, int lanes) {
  // With AVX-512, LLVM 19 can loop for ever over a cast from an integer of less than a byte.
  if (lanes == 1 && (gangs.size >= 8 || gangs.size == 1)) {
    return b.CreateBitCast(units, gang_type({.dtype = boolean}));
  }
  // A shuffle of bools would take several instructions for each register, and this takes one.
  llvm::SmallVector<std::uint32_t, 64> bits;
  for (int i = 0; i < gangs.size * lanes; ++i) {
    bits.push_back(1U << (i / lanes));
  }
  Value* all = b.CreateVectorSplat(gangs.size * lanes, b.CreateZExt(units, b.getInt32Ty()));
  return b.CreateIsNotNull(b.CreateAnd(all, llvm::ConstantDataVector::get(b.getContext(), bits)));
}

Value* Lowering::blend(Value* chosen, Value* other, int lanes) {
  return mask == all_units() ? chosen : b.CreateSelect(lanes_of(mask, lanes), chosen, other);
}

BasicBlock* Lowering::new_block(llvm::StringRef name) {
  return BasicBlock::Create(b.getContext(), name, entry);
}

void Lowering::enter(BasicBlock* block) {
  if (b.GetInsertBlock()->getTerminator() == nullptr) {
    b.CreateBr(block);
  }
  block->moveAfter(b.GetInsertBlock());
  b.SetInsertPoint(block);
}

void Lowering::if_then(Value* condition, llvm::function_ref<void()> then) {
  choose(condition, [&] { return then(), nullptr; }, [] { return nullptr; });
}

void Lowering::if_rarely(Value* condition, llvm::function_ref<void()> then) {
  BasicBlock* rare = new_block("rare");
  BasicBlock* end = new_block("usual");
  b.CreateCondBr(condition, rare, end,
                 llvm::MDBuilder(b.getContext()).createUnlikelyBranchWeights());
  enter(rare);
  then();
  enter(end);
}

Value* Lowering::choose(Value* condition, llvm::function_ref<Value*()> then,
                        llvm::function_ref<Value*()> otherwise) {
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition)) {
    return known->isOne() ? then() : otherwise();
  }
  std::array sides{new_block("then"), new_block("else")};
  BasicBlock* end = new_block("end");
  b.CreateCondBr(condition, sides[0], sides[1]);
  std::array<Value*, 2> results{};
  for (std::size_t i = 0; i < sides.size(); ++i) {
    enter(sides[i]);
    results[i] = i == 0 ? then() : otherwise();
    sides[i] = b.GetInsertBlock();
    b.CreateBr(end);
  }
  enter(end);
  if (results[0] == nullptr) {
    return nullptr;
  }
  llvm::PHINode* result = b.CreatePHI(results[0]->getType(), 2);
  result->addIncoming(results[0], sides[0]);
  result->addIncoming(results[1], sides[1]);
  return result;
}

void Lowering::for_each_unit(Value* units, llvm::function_ref<void(Value*)> visit) {
  if (gangs.size == 1) {
    return if_then(units, [&] { visit(b.getInt64(0)); });
  }
  Value* first = b.CreateZExt(units, b.getInt64Ty());
  BasicBlock* before = b.GetInsertBlock();
  BasicBlock* body = new_block("unit");
  BasicBlock* end = new_block("units.end");
  b.CreateCondBr(b.CreateIsNull(first), end, body);
  enter(body);
  llvm::PHINode* left = b.CreatePHI(b.getInt64Ty(), 2);
  visit(b.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, left, b.getTrue()));
  Value* rest = b.CreateAnd(left, b.CreateSub(left, b.getInt64(1)));
  left->addIncoming(first, before);
  left->addIncoming(rest, b.GetInsertBlock());
  b.CreateCondBr(b.CreateIsNull(rest), end, body);
  enter(end);
}

llvm::AllocaInst* Lowering::new_variable(llvm::Type* type, Value* first) {
  BasicBlock& top = entry->getEntryBlock();
  llvm::AllocaInst* variable = Builder(&top, top.begin()).CreateAlloca(type);
  if (first != nullptr) {
    b.CreateStore(first, variable);
  }
  return variable;
}

Value* Lowering::read_mask(Value* variable) {
  return b.CreateLoad(b.getIntNTy(gangs.size), variable);
}

void Lowering::add_to_mask(Value* variable, Value* units) {
  b.CreateStore(b.CreateOr(read_mask(variable), units), variable);
}

std::size_t Lowering::reserve(std::size_t bytes) {
  const std::size_t offset = llvm::alignTo(workspace_bytes, workspace_alignment);
  workspace_bytes = offset + bytes;
  return offset;
}

Value* Lowering::in_workspace(std::size_t offset) {
  return b.CreatePtrAdd(entry->getArg(1), b.getInt64(offset));
}

Value* Lowering::scratch(Scratch which) {
  return in_workspace(scratch_offset_ + (static_cast<std::size_t>(which) * scratch_bytes));
}

llvm::Type* Lowering::in_memory(llvm::Type* type) {
  return type->isIntOrIntVectorTy(1) ? type->getWithNewType(b.getInt8Ty()) : type;
}

Value* Lowering::to_memory(Value* stored) {
  return b.CreateZExt(stored, in_memory(stored->getType()));
}

Value* Lowering::from_memory(Value* loaded, llvm::Type* type) {
  return loaded->getType() == type ? loaded : b.CreateIsNotNull(loaded);
}

Value* Lowering::load(llvm::Type* type, Value* address) {
  return from_memory(b.CreateAlignedLoad(in_memory(type), address, llvm::Align(1)), type);
}

void Lowering::store(Value* stored, Value* address) {
  b.CreateAlignedStore(to_memory(stored), address, llvm::Align(1));
}

Value* Lowering::address_of(Value* array, Type type, Value* subscript) {
  return b.CreateGEP(llvm::ArrayType::get(b.getInt8Ty(), size_of(type.dtype) * type.lanes), array,
                     subscript);
}

Value* Lowering::read_launch(llvm::Type* type, std::size_t offset) {
  return b.CreateLoad(type, b.CreatePtrAdd(launch(), b.getInt64(offset)));
}

} // namespace kiln::detail::native

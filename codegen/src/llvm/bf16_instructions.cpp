// LLVM never picks these instructions by itself, so they are called as intrinsics.
#include "codegen/src/llvm/bf16_instructions.hpp"

#include <llvm/IR/IntrinsicsX86.h>

namespace kiln::detail::native {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

constexpr int register_floats = 16;
/// Each has a branch, and a kernel with more would compile slowly.
constexpr int most_quick_narrowings = 32;
/// The class of subnormals, to `vfpclassps`.
constexpr int subnormal_class = 0x20;

} // namespace

Value* dot_by_bf16_instruction(Lowering& out, ValueId id) {
  Builder& b = out.b;
  const Instruction& dot = out.function[id];
  if (!out.features.bf16 || dot.attributes[0] == 0 || dot.type.dtype != f32 ||
      out.type_of(dot.operands[0]) != Type{.dtype = bf16, .lanes = 2} ||
      !out.spread(id).is_varying() || out.gangs.size != register_floats) {
    return nullptr;
  }
  const auto pairs = [&](ValueId factor) {
    // As one word, a uniform pair is broadcast as it is loaded.
    Value* all = out.spread(factor).is_uniform()
                     ? out.ramp(b.CreateBitCast(out.value(factor), b.getInt32Ty()), 0)
                     : out.value(factor);
    return b.CreateBitCast(all, llvm::FixedVectorType::get(b.getBFloatTy(), 2 * register_floats));
  };
  return b.CreateIntrinsic(
      intrinsic::x86_avx512bf16_dpbf16ps_512, {},
      {out.per_unit(dot.operands[2]), pairs(dot.operands[0]), pairs(dot.operands[1])});
}

Value* narrow_by_bf16_instruction(Lowering& out, Value* numbers) {
  Builder& b = out.b;
  const auto* type = llvm::dyn_cast<llvm::FixedVectorType>(numbers->getType());
  if (!out.features.bf16 || type == nullptr || type->getNumElements() != 2 * register_floats ||
      ++out.quick_narrowings > most_quick_narrowings) {
    return nullptr;
  }
  Value* low = out.pick(numbers, register_floats, [](int i) { return i; });
  Value* high = out.pick(numbers, register_floats, [](int i) { return register_floats + i; });
  const auto subnormals = [&](Value* half) {
    return b.CreateIntrinsic(intrinsic::x86_avx512_fpclass_ps_512, {},
                             {half, b.getInt32(subnormal_class)});
  };
  Value* rounded = b.CreateIntrinsic(intrinsic::x86_avx512bf16_cvtne2ps2bf16_512, {}, {high, low});
  llvm::Type* bits = shaped_as(numbers, b.getInt16Ty());
  Value* result = out.new_variable(bits, b.CreateBitCast(rounded, bits));
  out.if_rarely(b.CreateOrReduce(b.CreateOr(subnormals(low), subnormals(high))),
                [&] { b.CreateStore(convert(b, numbers, f32, bf16), result); });
  return b.CreateLoad(bits, result);
}

} // namespace kiln::detail::native

// Integers and bools. No operand makes any of these trap, since inactive units compute too.
#include "codegen/src/llvm/arithmetic.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

namespace kiln::detail::native {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

unsigned width_of(const Value* integer) { return integer->getType()->getScalarSizeInBits(); }

Value* quotient_of(Builder& b, Value* x, Value* y, bool is_signed) {
  // The host traps on 0, and on the lowest value over -1.
  Value* negates = is_signed ? b.CreateICmpEQ(y, llvm::Constant::getAllOnesValue(y->getType()))
                             : llvm::ConstantInt::getFalse(shaped_as(y, b.getInt1Ty()));
  Value* divisor = b.CreateSelect(b.CreateOr(b.CreateIsNull(y), negates), integer_like(y, 1), y);
  Value* quotient = nullptr;
  if (x->getType()->isVectorTy() && width_of(x) <= 32 && !llvm::isa<llvm::Constant>(y)) {
    // No CPU divides vectors of integers, and a double's quotient truncates to the same.
    const auto to = is_signed ? llvm::Instruction::SIToFP : llvm::Instruction::UIToFP;
    llvm::Type* doubles = shaped_as(x, b.getDoubleTy());
    Value* numerator = b.CreateCast(to, x, doubles);
    quotient =
        b.CreateCast(is_signed ? llvm::Instruction::FPToSI : llvm::Instruction::FPToUI,
                     b.CreateFDiv(numerator, b.CreateCast(to, divisor, doubles)), x->getType());
  } else {
    quotient = is_signed ? b.CreateSDiv(x, divisor) : b.CreateUDiv(x, divisor);
  }
  return b.CreateSelect(negates, b.CreateNeg(x), quotient);
}

Value* shifted(Builder& b, Op op, Value* x, Value* by, bool is_signed) {
  Value* most = integer_like(by, width_of(x) - 1);
  Value* fits = b.CreateICmpULE(by, most);
  if (op == Op::ShiftRight && is_signed) {
    return b.CreateAShr(x, b.CreateSelect(fits, by, most));
  }
  return b.CreateSelect(fits, op == Op::ShiftLeft ? b.CreateShl(x, by) : b.CreateLShr(x, by),
                        integer_like(x, 0));
}

Value* high_product(Builder& b, Value* x, Value* y, bool is_signed) {
  llvm::Type* wide = x->getType()->getWithNewBitWidth(2 * width_of(x));
  Value* left = b.CreateIntCast(x, wide, is_signed);
  Value* product = b.CreateMul(left, b.CreateIntCast(y, wide, is_signed));
  return b.CreateTrunc(b.CreateLShr(product, width_of(x)), x->getType());
}

/// The multiplier for 32 bits is the top half of that for 64, rounded up.
Value* fast_quotient(Builder& b, Value* x, Value* multiplier, Value* shift) {
  constexpr bool is_signed = true;
  Value* one = integer_like(multiplier, 1);
  Value* own = width_of(x) == 64 ? multiplier
                                 : b.CreateAdd(b.CreateLShr(b.CreateSub(multiplier, one), 32), one);
  Value* scaled = b.CreateAdd(x, high_product(b, x, b.CreateTrunc(own, x->getType()), is_signed));
  Value* floored = shifted(b, Op::ShiftRight, scaled, b.CreateZExt(shift, x->getType()), is_signed);
  return b.CreateAdd(floored, b.CreateLShr(x, width_of(x) - 1));
}

Value* permuted_bytes(Builder& b, Value* low, Value* high, Value* selector) {
  Value* result = integer_like(low, 0);
  for (std::uint64_t i = 0; i < 4; ++i) {
    Value* nibble = b.CreateLShr(selector, 4 * i);
    Value* word = b.CreateSelect(b.CreateIsNull(b.CreateAnd(nibble, 4)), low, high);
    Value* byte = b.CreateAnd(b.CreateLShr(word, b.CreateShl(b.CreateAnd(nibble, 3), 3)), 0xff);
    Value* sign = b.CreateMul(b.CreateLShr(byte, 7), integer_like(low, 0xff));
    Value* chosen = b.CreateSelect(b.CreateIsNull(b.CreateAnd(nibble, 8)), byte, sign);
    result = b.CreateOr(b.CreateShl(chosen, 8 * i), result);
  }
  return result;
}

llvm::CmpInst::Predicate integer_predicate(Op op, bool is_signed) {
  using enum llvm::CmpInst::Predicate;
  switch (op) {
  case Op::Equal: return ICMP_EQ;
  case Op::NotEqual: return ICMP_NE;
  case Op::Less: return is_signed ? ICMP_SLT : ICMP_ULT;
  case Op::LessEqual: return is_signed ? ICMP_SLE : ICMP_ULE;
  case Op::Greater: return is_signed ? ICMP_SGT : ICMP_UGT;
  case Op::GreaterEqual: return is_signed ? ICMP_SGE : ICMP_UGE;
  default: unhandled(op);
  }
}

} // namespace

Value* compute_integers(Builder& b, Op op, StorageType dtype, Values operands) {
  const bool is_signed = is_signed_integer(dtype);
  Value* x = operands.front();
  Value* y = operands.back();
  const auto by_sign = [&](intrinsic::ID with_sign, intrinsic::ID without) {
    return b.CreateBinaryIntrinsic(is_signed ? with_sign : without, x, y);
  };
  switch (op) {
  case Op::Add:
  case Op::WrappingAdd: return b.CreateAdd(x, y);
  case Op::Subtract:
  case Op::WrappingSubtract: return b.CreateSub(x, y);
  case Op::Multiply:
  case Op::WrappingMultiply: return b.CreateMul(x, y);
  case Op::Divide: return quotient_of(b, x, y, is_signed);
  case Op::Remainder: return b.CreateSub(x, b.CreateMul(quotient_of(b, x, y, is_signed), y));
  case Op::Negate: return b.CreateNeg(x);
  case Op::Abs: return is_signed ? b.CreateBinaryIntrinsic(intrinsic::abs, x, b.getFalse()) : x;
  case Op::Min: return by_sign(intrinsic::smin, intrinsic::umin);
  case Op::Max: return by_sign(intrinsic::smax, intrinsic::umax);
  case Op::SaturatingAdd: return by_sign(intrinsic::sadd_sat, intrinsic::uadd_sat);
  case Op::SaturatingSubtract: return by_sign(intrinsic::ssub_sat, intrinsic::usub_sat);
  case Op::MultiplyHigh: return high_product(b, x, y, is_signed);
  case Op::FastDivide: return fast_quotient(b, x, operands[1], y);
  case Op::And: return b.CreateAnd(x, y);
  case Op::Or: return b.CreateOr(x, y);
  case Op::Xor: return b.CreateXor(x, y);
  case Op::Not: return b.CreateNot(x);
  case Op::ShiftLeft:
  case Op::ShiftRight: return shifted(b, op, x, y, is_signed);
  case Op::PopCount: return b.CreateUnaryIntrinsic(intrinsic::ctpop, x);
  case Op::LeadingZeros: return b.CreateBinaryIntrinsic(intrinsic::ctlz, x, b.getFalse());
  case Op::TrailingZeros: return b.CreateBinaryIntrinsic(intrinsic::cttz, x, b.getFalse());
  case Op::ReverseBits: return b.CreateUnaryIntrinsic(intrinsic::bitreverse, x);
  case Op::PermuteBytes: return permuted_bytes(b, x, operands[1], y);
  default: return b.CreateICmp(integer_predicate(op, is_signed), x, y);
  }
}

} // namespace kiln::detail::native

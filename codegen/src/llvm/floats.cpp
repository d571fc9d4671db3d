// The exact operations on floats. `expand_math` has turned the inexact ones into these. A narrow
// float is computed in f32, which has enough digits that rounding twice does no harm.
#include "codegen/src/llvm/arithmetic.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

namespace kiln::detail::native {
namespace {

using llvm::Value;

/// A NaN loses to a number, and -0 is less than +0.
Value* extreme_of(Builder& b, Op op, Value* x, Value* y) {
  Value* wins = op == Op::Min ? b.CreateFCmpOLT(x, y) : b.CreateFCmpOGT(x, y);
  Value* plain = b.CreateSelect(wins, x, y);
  Value* number = b.CreateSelect(b.CreateFCmpUNO(y, y), x, plain);
  Value* left = bits_of(b, x);
  Value* tie = b.CreateBinOp(op == Op::Min ? llvm::Instruction::Or : llvm::Instruction::And, left,
                             bits_of(b, y));
  Value* are_equal = b.CreateFCmpOEQ(x, y);
  return b.CreateSelect(are_equal, b.CreateBitCast(tie, x->getType()), number);
}

/// The product of two narrow floats is exact in f64, and two-sum finds what the addition loses.
Value* narrow_fma(Builder& b, StorageType dtype, Values operands) {
  const Builder::FastMathFlagGuard guard(b);
  b.clearFastMathFlags();
  Value* x = convert(b, operands[0], dtype, f64);
  Value* product = b.CreateFMul(x, convert(b, operands[1], dtype, f64));
  Value* addend = convert(b, operands[2], dtype, f64);
  Value* sum = b.CreateFAdd(product, addend);
  Value* part = b.CreateFSub(sum, product);
  Value* of_product = b.CreateFSub(product, b.CreateFSub(sum, part));
  Value* lost = b.CreateFAdd(of_product, b.CreateFSub(addend, part));
  return convert(b, rounded_to_odd(b, sum, lost), f64, dtype);
}

Value* compute_narrow(Builder& b, Op op, StorageType dtype, Values operands) {
  if (op == Op::Fma) {
    return narrow_fma(b, dtype, operands);
  }
  llvm::SmallVector<Value*, 2> wide;
  for (Value* operand : operands) {
    wide.push_back(convert(b, operand, dtype, f32));
  }
  Value* result = compute_floats(b, op, f32, wide);
  return result->getType()->isFPOrFPVectorTy() ? convert(b, result, f32, dtype) : result;
}

} // namespace

Value* compute_floats(Builder& b, Op op, StorageType dtype, Values operands) {
  if (is_narrow_float(dtype)) {
    return compute_narrow(b, op, dtype, operands);
  }
  Value* x = operands.front();
  Value* y = operands.back();
  const auto call = [&](llvm::Intrinsic::ID id) -> Value* {
    // With leave to contract, LLVM would take `fma(a * b, 1, c)` for `fma(a, b, c)`.
    const Builder::FastMathFlagGuard guard(b);
    b.clearFastMathFlags();
    return b.CreateIntrinsic(id, {x->getType()}, operands);
  };
  switch (op) {
  case Op::Add: return b.CreateFAdd(x, y);
  case Op::Subtract: return b.CreateFSub(x, y);
  case Op::Multiply: return b.CreateFMul(x, y);
  case Op::Divide: return b.CreateFDiv(x, y);
  case Op::Remainder: return b.CreateFRem(x, y);
  case Op::Negate: return b.CreateFNeg(x);
  case Op::Abs: return call(llvm::Intrinsic::fabs);
  case Op::Min:
  case Op::Max: return extreme_of(b, op, x, y);
  case Op::Equal: return b.CreateFCmpOEQ(x, y);
  case Op::NotEqual: return b.CreateFCmpUNE(x, y);
  case Op::Less: return b.CreateFCmpOLT(x, y);
  case Op::LessEqual: return b.CreateFCmpOLE(x, y);
  case Op::Greater: return b.CreateFCmpOGT(x, y);
  case Op::GreaterEqual: return b.CreateFCmpOGE(x, y);
  case Op::Fma: return call(llvm::Intrinsic::fma);
  case Op::Sqrt: return call(llvm::Intrinsic::sqrt);
  case Op::Floor: return call(llvm::Intrinsic::floor);
  case Op::Ceil: return call(llvm::Intrinsic::ceil);
  case Op::Trunc: return call(llvm::Intrinsic::trunc);
  case Op::Round: return call(llvm::Intrinsic::round);
  case Op::RoundEven: return call(llvm::Intrinsic::roundeven);
  case Op::CopySign: return call(llvm::Intrinsic::copysign);
  case Op::IsNan: return b.CreateFCmpUNO(x, x);
  case Op::IsInf: return b.CreateFCmpOEQ(call(llvm::Intrinsic::fabs), float_like(x, HUGE_VAL));
  default: unhandled(op);
  }
}

Value* compute(Builder& b, Op op, StorageType dtype, Values operands) {
  if (op == Op::Select) {
    return b.CreateSelect(operands[0], operands[1], operands[2]);
  }
  return kind_of(dtype) == Kind::Float ? compute_floats(b, op, dtype, operands)
                                       : compute_integers(b, op, dtype, operands);
}

} // namespace kiln::detail::native

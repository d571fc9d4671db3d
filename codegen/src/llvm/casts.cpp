// Conversions between all dtypes, each with a single rounding. Narrow floats go through f32.
#include "codegen/src/llvm/arithmetic.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <bit>
#include <cmath>

namespace kiln::detail::native {
namespace {

using llvm::Value;

constexpr int f32_mantissa_bits = 23;
constexpr int f32_bias = 127;

/// The fields of an fp8.
struct ByteFormat {
  int mantissa_bits;
  int bias;
  /// The bits of the largest finite value, and that value.
  std::uint64_t most_bits;
  double most;

  /// What to shift an f32's bits by, and then take from them, to get those of a normal value.
  [[nodiscard]] int shift() const { return f32_mantissa_bits - mantissa_bits; }
  [[nodiscard]] std::uint64_t rebias() const {
    return static_cast<std::uint64_t>(f32_bias - bias) << mantissa_bits;
  }
  /// The distance between subnormals.
  [[nodiscard]] double step() const { return std::ldexp(1, 1 - bias - mantissa_bits); }
};

constexpr ByteFormat e4m3_format{.mantissa_bits = 3, .bias = 7, .most_bits = 0x7e, .most = 448};
constexpr ByteFormat e5m2_format{.mantissa_bits = 2, .bias = 15, .most_bits = 0x7b, .most = 57344};

Value* as_f32(Builder& b, Value* bits) {
  return b.CreateBitCast(bits, shaped_as(bits, b.getFloatTy()));
}

Value* magnitude_of(Builder& b, Value* number) {
  return b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, number);
}

Value* widen_e4m3(Builder& b, Value* byte) {
  const ByteFormat& format = e4m3_format;
  Value* bits = b.CreateZExt(byte, shaped_as(byte, b.getInt32Ty()));
  Value* low = b.CreateAnd(bits, 0x7f);
  Value* normal =
      as_f32(b, b.CreateShl(b.CreateAdd(low, integer_like(low, format.rebias())), format.shift()));
  Value* subnormal =
      b.CreateFMul(b.CreateSIToFP(low, normal->getType()), float_like(normal, format.step()));
  Value* finite = b.CreateSelect(
      b.CreateICmpULT(low, integer_like(low, 1U << format.mantissa_bits)), subnormal, normal);
  Value* magnitude = b.CreateSelect(b.CreateICmpUGT(low, integer_like(low, format.most_bits)),
                                    float_like(finite, NAN), finite);
  Value* sign = b.CreateShl(b.CreateAnd(bits, 0x80), 24);
  return as_f32(b, b.CreateOr(bits_of(b, magnitude), sign));
}

Value* widen_to_f32(Builder& b, Value* bits, StorageType dtype) {
  if (dtype == e4m3) {
    return widen_e4m3(b, bits);
  }
  if (dtype == bf16) {
    return as_f32(b, b.CreateShl(b.CreateZExt(bits, shaped_as(bits, b.getInt32Ty())), 16));
  }
  // An e5m2 is the top half of an f16.
  Value* half =
      dtype == f16 ? bits : b.CreateShl(b.CreateZExt(bits, shaped_as(bits, b.getInt16Ty())), 8);
  Value* wide = b.CreateFPExt(b.CreateBitCast(half, shaped_as(bits, b.getHalfTy())),
                              shaped_as(bits, b.getFloatTy()));
  // Else LLVM would narrow what follows to halves, which most CPUs compute one at a time.
  return b.CreateArithmeticFence(wide, wide->getType());
}

/// Drops the low bits of an f32, rounding to nearest even. A carry goes into the exponent.
Value* drop_bits(Builder& b, Value* bits, int count) {
  Value* odd = b.CreateAnd(b.CreateLShr(bits, count), 1);
  Value* nearly_half = integer_like(bits, (1U << (count - 1)) - 1);
  return b.CreateLShr(b.CreateAdd(b.CreateAdd(bits, nearly_half), odd), count);
}

Value* narrow_to_fp8(Builder& b, Value* number, const ByteFormat& format) {
  Value* magnitude = magnitude_of(b, number);
  Value* most = float_like(number, format.most);
  Value* kept = b.CreateSelect(b.CreateFCmpOLT(magnitude, most), magnitude, most);
  Value* bits = bits_of(b, kept);
  Value* normal =
      b.CreateSub(drop_bits(b, bits, format.shift()), integer_like(bits, format.rebias()));
  // The last bit of this sum is worth one step, so the addition itself rounds.
  const auto anchor = static_cast<float>(std::ldexp(format.step(), f32_mantissa_bits));
  Value* subnormal = b.CreateSub(bits_of(b, b.CreateFAdd(kept, float_like(kept, anchor))),
                                 integer_like(bits, std::bit_cast<std::uint32_t>(anchor)));
  Value* finite = b.CreateSelect(
      b.CreateFCmpOLT(kept, float_like(kept, std::ldexp(1, 1 - format.bias))), subnormal, normal);
  Value* low = b.CreateSelect(b.CreateFCmpUNO(number, number), integer_like(bits, 0x7f), finite);
  return b.CreateOr(low, b.CreateAnd(b.CreateLShr(bits_of(b, number), 24), 0x80));
}

Value* narrow_from_f32(Builder& b, Value* number, StorageType dtype) {
  llvm::Type* type = shaped_as(number, element_type(b, dtype));
  if (dtype == f16) {
    return b.CreateBitCast(b.CreateFPTrunc(number, shaped_as(number, b.getHalfTy())), type);
  }
  if (dtype == bf16) {
    Value* rounded = drop_bits(b, bits_of(b, number), 16);
    return b.CreateTrunc(
        b.CreateSelect(b.CreateFCmpUNO(number, number), integer_like(rounded, 0x7fff), rounded),
        type);
  }
  return b.CreateTrunc(narrow_to_fp8(b, number, dtype == e4m3 ? e4m3_format : e5m2_format), type);
}

Value* float_to_float(Builder& b, Value* number, StorageType from, StorageType to) {
  if (!is_narrow_float(to)) {
    return b.CreateFPCast(number, shaped_as(number, element_type(b, to)));
  }
  if (from == f32) {
    return narrow_from_f32(b, number, to);
  }
  Value* single = b.CreateFPTrunc(number, shaped_as(number, b.getFloatTy()));
  Value* lost = b.CreateFSub(number, b.CreateFPExt(single, number->getType()));
  return narrow_from_f32(b, rounded_to_odd(b, single, lost), to);
}

/// This avoids LLVM's saturating intrinsics, which take a vector apart.
Value* float_to_integer(Builder& b, Value* number, StorageType to) {
  const bool is_signed = info(to).has_sign;
  const int digits = (8 * info(to).bytes) - (is_signed ? 1 : 0);
  const std::uint64_t highest = ~std::uint64_t{0} >> (64 - digits);
  Value* is_low =
      b.CreateFCmpOLE(number, float_like(number, is_signed ? -std::ldexp(1, digits) : 0));
  Value* is_high = b.CreateFCmpOGE(number, float_like(number, std::ldexp(1, digits)));
  llvm::Type* type = shaped_as(number, element_type(b, to));
  Value* result = is_signed ? b.CreateFPToSI(number, type) : b.CreateFPToUI(number, type);
  result = b.CreateSelect(b.CreateFCmpUNO(number, number), integer_like(result, 0), result);
  result = b.CreateSelect(is_low, integer_like(result, is_signed ? highest + 1 : 0), result);
  return b.CreateSelect(is_high, integer_like(result, highest), result);
}

/// Folds the bits that a double might lose into one, so that only a later step rounds.
Value* with_sticky_bit(Builder& b, Value* integer, bool is_signed) {
  constexpr std::uint64_t lost = (1U << 11) - 1;
  Value* magnitude =
      is_signed ? b.CreateBinaryIntrinsic(llvm::Intrinsic::abs, integer, b.getFalse()) : integer;
  Value* carry = b.CreateAdd(b.CreateAnd(integer, lost), integer_like(integer, lost));
  Value* folded = b.CreateAnd(b.CreateOr(integer, carry), ~lost);
  return b.CreateSelect(b.CreateIsNull(b.CreateLShr(magnitude, 53)), integer, folded);
}

Value* integer_to_float(Builder& b, Value* integer, StorageType from, StorageType to) {
  const bool is_signed = info(from).has_sign;
  if (!is_narrow_float(to)) {
    return b.CreateCast(is_signed ? llvm::Instruction::SIToFP : llvm::Instruction::UIToFP, integer,
                        shaped_as(integer, element_type(b, to)));
  }
  const StorageType exact = size_of(from) <= 2 ? StorageType{f32} : StorageType{f64};
  Value* kept = size_of(from) == 8 ? with_sticky_bit(b, integer, is_signed) : integer;
  return float_to_float(b, integer_to_float(b, kept, from, exact), exact, to);
}

} // namespace

llvm::Type* element_type(Builder& b, StorageType dtype) {
  switch (dtype) {
  case StorageType::Bool: return b.getInt1Ty();
  case StorageType::F32: return b.getFloatTy();
  case StorageType::F64: return b.getDoubleTy();
  default: return b.getIntNTy(8 * info(dtype).bytes);
  }
}

Value* bits_of(Builder& b, Value* number) {
  return b.CreateBitCast(number,
                         shaped_as(number, b.getIntNTy(number->getType()->getScalarSizeInBits())));
}

Value* rounded_to_odd(Builder& b, Value* rounded, Value* lost) {
  Value* bits = bits_of(b, rounded);
  Value* is_inexact = b.CreateFCmpONE(lost, float_like(lost, 0));
  Value* is_negative = b.CreateIsNeg(bits);
  Value* is_too_far = b.CreateXor(is_negative, b.CreateFCmpOLT(lost, float_like(lost, 0)));
  Value* odd = b.CreateOr(b.CreateSub(bits, b.CreateZExt(is_too_far, bits->getType())), 1);
  return b.CreateBitCast(b.CreateSelect(is_inexact, odd, bits), rounded->getType());
}

Value* convert(Builder& b, Value* value, StorageType from, StorageType to) {
  if (from == to) {
    return value;
  }
  const Builder::FastMathFlagGuard guard(b);
  b.clearFastMathFlags();
  if (is_narrow_float(from)) {
    return convert(b, widen_to_f32(b, value, from), f32, to);
  }
  const bool is_float = kind_of(from) == Kind::Float;
  switch (kind_of(to)) {
  case Kind::Bool:
    return is_float ? b.CreateFCmpUNE(value, float_like(value, 0)) : b.CreateIsNotNull(value);
  case Kind::Float:
    return is_float ? float_to_float(b, value, from, to) : integer_to_float(b, value, from, to);
  default:
    return is_float
               ? float_to_integer(b, value, to)
               : b.CreateIntCast(value, shaped_as(value, element_type(b, to)), info(from).has_sign);
  }
}

} // namespace kiln::detail::native

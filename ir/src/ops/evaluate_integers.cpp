// Integers are computed in 64 bits or more, and cut to size.
#include "ir/src/ops/element_loops.hpp"

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <bit>

namespace kiln::detail::elements {
namespace {

__extension__ using Wide = __int128;

template <class Integer> Bits divide(Integer a, Integer b) {
  if (std::cmp_equal(b, -1)) {
    return 0 - static_cast<Bits>(a); // The host would trap on the lowest value.
  }
  return b == 0 ? 0 : static_cast<Bits>(a / b);
}

template <class Integer> Bits shift_right(Integer a, Bits amount) {
  return static_cast<Bits>(amount < 64 ? a >> amount : (a >> 63) >> 1);
}

/// The product is taken modulo 2^128, which holds its top half for either signedness.
template <class Integer> Bits multiply_high(Integer a, Integer b, int width) {
  __extension__ using Product = unsigned __int128;
  return static_cast<Bits>(static_cast<Product>(a) * static_cast<Product>(b) >> width);
}

Bits saturate(Wide value, const DTypeInfo& dtype) {
  const Wide limit = Wide{1} << ((8 * dtype.bytes) - (dtype.has_sign ? 1 : 0));
  return static_cast<Bits>(std::clamp(value, dtype.has_sign ? -limit : 0, limit - 1));
}

/// Granlund and Montgomery's signed division. The multiplier for 32 bits is the top half of that
/// for 64, rounded up.
Bits fast_divide(Bits number, Bits multiplier, Bits shift, const DTypeInfo& dtype) {
  const auto of = [&](Bits bits) { return static_cast<std::int64_t>(extend(bits, dtype)); };
  const Bits own = dtype.bytes == 8 ? multiplier : ((multiplier - 1) >> 32) + 1;
  const Bits scaled = number + multiply_high(of(number), of(own), 8 * dtype.bytes);
  return extend(shift_right(of(scaled), shift) + (number >> 63), dtype);
}

/// Each nibble of the selector picks one of the eight bytes, or with its top bit, that byte's sign.
Bits permute_bytes(Bits low, Bits high, Bits selector) {
  Bits result = 0;
  for (int i = 0; i < 4; ++i) {
    const Bits nibble = selector >> (4 * i);
    const Bits byte = (high << 32 | low) >> (8 * (nibble & 7)) & 0xff;
    result |= ((nibble & 8) != 0 ? (byte >> 7) * 0xff : byte) << (8 * i);
  }
  return result;
}

/// `Integer` is the 64-bit type with the dtype's signedness.
template <class Integer> void evaluate_as(Op op, StorageType dtype, const Elements& elements) {
  const auto of = [](Bits bits) { return static_cast<Integer>(bits); };
  const DTypeInfo row = info(dtype);
  const int width = 8 * row.bytes;
  const auto with = [&](auto compute) {
    for_each_pair(elements, [&](Bits a, Bits b) { return extend(compute(a, b), row); });
  };
  if (compare(op, elements, of)) {
    return;
  }
  switch (op) {
  case Op::Add:
  case Op::WrappingAdd: return with(std::plus{});
  case Op::Subtract:
  case Op::WrappingSubtract: return with(std::minus{});
  case Op::Multiply:
  case Op::WrappingMultiply: return with(std::multiplies{});
  case Op::Divide: return with([&](Bits a, Bits b) { return divide(of(a), of(b)); });
  case Op::Remainder: return with([&](Bits a, Bits b) { return a - (divide(of(a), of(b)) * b); });
  case Op::Negate: return with([](Bits a, Bits) { return 0 - a; });
  case Op::Abs: return with([&](Bits a, Bits) { return std::cmp_less(of(a), 0) ? 0 - a : a; });
  case Op::Min: return with([&](Bits a, Bits b) { return of(a) < of(b) ? a : b; });
  case Op::Max: return with([&](Bits a, Bits b) { return of(a) > of(b) ? a : b; });
  case Op::And: return with(std::bit_and{});
  case Op::Or: return with(std::bit_or{});
  case Op::Xor: return with(std::bit_xor{});
  case Op::Not: return with([&](Bits a, Bits) { return dtype == boolean ? a ^ 1U : ~a; });
  case Op::ShiftLeft: return with([](Bits a, Bits b) { return b < 64 ? a << b : 0; });
  case Op::ShiftRight: return with([&](Bits a, Bits b) { return shift_right(of(a), b); });
  case Op::SaturatingAdd:
    return with([&](Bits a, Bits b) { return saturate(Wide{of(a)} + of(b), row); });
  case Op::SaturatingSubtract:
    return with([&](Bits a, Bits b) { return saturate(Wide{of(a)} - of(b), row); });
  case Op::MultiplyHigh:
    return with([&](Bits a, Bits b) { return multiply_high(of(a), of(b), width); });
  case Op::FastDivide:
    return for_each_triple(elements,
                           [&](Bits a, Bits b, Bits c) { return fast_divide(a, b, c, row); });
  case Op::PopCount: return with([&](Bits a, Bits) { return std::popcount(a << (64 - width)); });
  case Op::LeadingZeros:
    return with([&](Bits a, Bits) { return std::min(std::countl_zero(a << (64 - width)), width); });
  case Op::TrailingZeros:
    return with([&](Bits a, Bits) { return std::min(std::countr_zero(a), width); });
  case Op::ReverseBits:
    return with([&](Bits a, Bits) { return llvm::reverseBits(a) >> (64 - width); });
  case Op::PermuteBytes: return for_each_triple(elements, permute_bytes);
  default: undefined(op, dtype);
  }
}

} // namespace

void evaluate_integers(Op op, StorageType dtype, const Elements& elements) {
  return info(dtype).has_sign ? evaluate_as<std::int64_t>(op, dtype, elements)
                              : evaluate_as<std::uint64_t>(op, dtype, elements);
}

} // namespace kiln::detail::elements

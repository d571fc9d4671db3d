// What each elementwise operation computes. This defines the IR's arithmetic: the simulator runs
// it, and the other back ends are tested against it.
#pragma once

#include "ir/src/types/dtype_table.hpp"

#include <kiln/ir/op.hpp>

#include <array>
#include <cstdint>
#include <span>

namespace kiln::detail {

/// Many elements of one operation, each in the form that `Scalar::bits` describes.
struct Elements {
  std::span<std::uint64_t> result;
  /// Each as long as the result. An operation with fewer operands repeats one.
  std::array<const std::uint64_t*, 3> operands;
};

/// Computes `op` on operands of which the first has dtype `from`, giving dtype `to`; neither is
/// `index`. No input traps: signed overflow wraps, and an integer divided by zero gives zero.
void evaluate(ir::Op op, StorageType from, StorageType to, const Elements& elements);

/// The operands with which `fast_divide` divides by one number.
struct FastDivisor {
  /// The number is from 1 to 2^63 - 1.
  explicit FastDivisor(std::int64_t number);

  std::uint64_t multiplier;
  std::uint32_t shift;
};

enum class ArithmeticFault : std::uint8_t { None, Overflow, DivisionByZero };

/// Whether some operands of this dtype give `op` no defined result.
constexpr bool can_fault(ir::Op op, StorageType dtype) {
  using enum ir::Op;
  if (op == Divide || op == Remainder) {
    return info(dtype).kind == Kind::Int;
  }
  return is_signed_integer(dtype) &&
         (op == Add || op == Subtract || op == Multiply || op == Negate || op == Abs);
}

/// What is wrong with one element of an operation that can fault. The dtype is not `index`.
ArithmeticFault fault_of(ir::Op op, StorageType dtype, std::uint64_t left, std::uint64_t right);

} // namespace kiln::detail

// Sorts an operation by the kind of its operands, and finds the faults of integer arithmetic.
#include "ir/src/ops/evaluate.hpp"

#include "ir/src/ops/element_loops.hpp"
#include "ir/src/types/convert.hpp"

namespace kiln::detail {

void evaluate(Op op, StorageType from, StorageType to, const Elements& elements) {
  using namespace elements;
  if (op == Op::Select) {
    for_each_triple(elements,
                    [](Bits condition, Bits a, Bits b) { return condition != 0 ? a : b; });
  } else if (op == Op::Cast) {
    for_each_pair(elements, [&](Bits a, Bits) { return convert(a, from, to); });
  } else if (op == Op::Reinterpret || op == Op::Splat) {
    for_each_pair(elements, [row = info(to)](Bits a, Bits) { return extend(a, row); });
  } else if (info(from).kind == Kind::Float) {
    evaluate_floats(op, from, elements);
  } else {
    evaluate_integers(op, from, elements);
  }
}

// Granlund and Montgomery, "Division by Invariant Integers using Multiplication".
FastDivisor::FastDivisor(std::int64_t number) {
  __extension__ using Wide = unsigned __int128;
  const auto divisor = static_cast<std::uint64_t>(number);
  const int bits = std::max(64 - std::countl_zero(divisor - 1), 1);
  multiplier = static_cast<std::uint64_t>(((Wide{1} << (63 + bits)) / divisor) + 1);
  shift = static_cast<std::uint32_t>(bits - 1);
}

ArithmeticFault fault_of(Op op, StorageType dtype, std::uint64_t left, std::uint64_t right) {
  const bool divides = op == Op::Divide || op == Op::Remainder;
  if (divides && right == 0) {
    return ArithmeticFault::DivisionByZero;
  }
  const auto a = static_cast<std::int64_t>(left);
  const auto b = static_cast<std::int64_t>(right);
  std::int64_t exact = 0;
  bool overflows = false;
  if (op == Op::Add) {
    overflows = __builtin_add_overflow(a, b, &exact);
  } else if (op == Op::Subtract) {
    overflows = __builtin_sub_overflow(a, b, &exact);
  } else if (op == Op::Multiply) {
    overflows = __builtin_mul_overflow(a, b, &exact);
  } else if (!divides || b == -1) { // Only the lowest value has no opposite.
    overflows = __builtin_sub_overflow(0, a, &exact);
  }
  const auto bits = static_cast<std::uint64_t>(exact);
  return info(dtype).has_sign && (overflows || extend(bits, info(dtype)) != bits)
             ? ArithmeticFault::Overflow
             : ArithmeticFault::None;
}

} // namespace kiln::detail

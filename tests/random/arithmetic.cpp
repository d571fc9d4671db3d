// The arithmetic among a kernel's expressions, with operands that cannot overflow or be zero.
#include "ir/src/ops/evaluate.hpp"
#include "ir/src/ops/op_table.hpp"
#include "tests/random/expressions.hpp"

namespace kiln::test {
namespace {

using ir::Op;
using ir::Type;

/// One of the operations from `first` to `last`.
Op pick_between(Dice& dice, Op first, Op last) {
  return static_cast<Op>(int(first) + dice.below(int(last) - int(first) + 1));
}

} // namespace

Term Expressions::arithmetic(Type type) {
  const Op op = dice_.pick({Op::Add, Op::Add, Op::Subtract, Op::Multiply, Op::Multiply, Op::Divide,
                            Op::Negate, Op::Abs, Op::Min, Op::Max});
  if (!detail::can_fault(op, type.dtype)) {
    return apply(op, type);
  }
  if (op == Op::Divide) {
    return division(op, type);
  }
  const auto half_width = 4 * size_of(type.dtype == index_type ? index_dtype_ : type.dtype);
  const Term shift = writer_.constant(op == Op::Multiply ? half_width : 1, type.dtype);
  std::vector<Term> operands;
  while (operands.size() < detail::info(op).operands) {
    operands.push_back(writer_.add(Op::ShiftRight, {operand(type), shift}));
  }
  return writer_.add(op, operands);
}

/// What a pass may simplify, or for floats, often must not.
Term Expressions::identity(Type type) {
  const Term x = value(type);
  const bool is_float = kind_of(type.dtype) == Kind::Float;
  const Op op = is_float ? dice_.pick({Op::Add, Op::Subtract, Op::Multiply, Op::Divide, Op::Min,
                                       Op::Max, Op::Equal, Op::LessEqual})
                         : dice_.pick({Op::Add, Op::Subtract, Op::Multiply, Op::Divide,
                                       Op::Remainder, Op::And, Op::Or, Op::Xor, Op::ShiftLeft,
                                       Op::ShiftRight, Op::Min, Op::Equal, Op::Less});
  const bool can_fault = detail::can_fault(op, type.dtype);
  if (dice_.one_in(4) && (!can_fault || op == Op::Subtract)) {
    return writer_.add(op, {x, x});
  }
  Scalar number = is_float ? Scalar(dice_.pick({0.0, -0.0, 1.0, -1.0, 2.0})) : dice_.below(3) - 1;
  if (can_fault) {
    const bool divides = op == Op::Divide || op == Op::Remainder;
    number = divides ? dice_.pick({1, 2, 8}) : int(op == Op::Multiply && dice_.one_in(2));
  }
  const Term special = writer_.constant(number, type.dtype);
  const bool may_swap = !can_fault || op == Op::Add || op == Op::Multiply;
  return may_swap && dice_.one_in(2) ? writer_.add(op, {special, x})
                                     : writer_.add(op, {x, special});
}

Term Expressions::on_integers(Type type) {
  switch (dice_.below(type.dtype == index_type ? 4 : 8)) {
  case 0: return division(Op::Remainder, type);
  case 1: return apply(pick_between(dice_, Op::And, Op::ShiftRight), type);
  case 2: {
    const Op op = dice_.pick({Op::ShiftLeft, Op::ShiftRight});
    const Term mask = writer_.constant((8 * size_of(type.dtype)) - 1, type.dtype);
    return writer_.add(op, {operand(type), writer_.add(Op::And, {operand(type), mask})});
  }
  case 3:
    return dice_.one_in(3) ? apply(Op::PermuteBytes, {.dtype = u32, .lanes = type.lanes})
                           : fast_division(type);
  case 4: return apply(pick_between(dice_, Op::PopCount, Op::ReverseBits), type);
  default: return apply(pick_between(dice_, Op::WrappingAdd, Op::MultiplyHigh), type);
  }
}

Term Expressions::on_floats(Type type) {
  if (math_ == Math::Any && dice_.one_in(3)) {
    return apply(pick_between(dice_, Op::Rsqrt, Op::ApproxTanh), type);
  }
  return apply(dice_.one_in(4) ? Op::Fma : pick_between(dice_, Op::Sqrt, Op::IsInf), type);
}

Term Expressions::division(Op op, Type type) {
  const Term given = operand(type);
  const auto is = [&](int number) {
    return writer_.add(Op::Equal, {given, writer_.constant(number, type.dtype)});
  };
  const Term is_unsafe = has_sign(type.dtype) ? writer_.add(Op::Or, {is(0), is(-1)}) : is(0);
  const Term divisor = writer_.add(Op::Select, {is_unsafe, writer_.constant(7, type.dtype), given});
  return writer_.add(op, {operand(type), divisor});
}

Term Expressions::fast_division(Type type) {
  __extension__ using Wide = unsigned __int128;
  const std::uint64_t divisor = 1 + dice_.below(dice_.pick({4, 1000, INT32_MAX}));
  const int log = std::max(static_cast<int>(std::bit_width(divisor - 1)), 1);
  const auto multiplier = static_cast<std::uint64_t>(((Wide{1} << (63 + log)) / divisor) + 1);
  type.dtype = dice_.pick<StorageType>({i32, i64, index_type});
  return writer_.add(Op::FastDivide, {value(type), writer_.constant(multiplier, u64),
                                      writer_.constant(log - 1, u32)});
}

} // namespace kiln::test

// Integers are computed in 64 bits and cut to size. Floats are computed as doubles and rounded:
// a double has more than twice the digits of an f32, so + - * / and sqrt still round correctly.
#include "ir/src/ops/evaluate.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/convert.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

namespace kiln::detail {
namespace {

using Bits = std::uint64_t;

template <class Compute> void for_each_pair(const Elements& elements, Compute compute) {
  for (std::size_t i = 0; i < elements.result.size(); ++i) {
    elements.result[i] = compute(elements.operands[0][i], elements.operands[1][i]);
  }
}

[[noreturn]] void undefined(Op op, StorageType dtype) {
  fail(ErrorKind::Internal, "{} has no meaning for {}", info(op).name, name_of(dtype));
}

/// False if `op` is no comparison.
template <class Decode> bool compare(Op op, const Elements& elements, Decode decode) {
  const auto with = [&](auto holds) {
    for_each_pair(elements, [&](Bits a, Bits b) { return holds(decode(a), decode(b)) ? 1U : 0U; });
    return true;
  };
  switch (op) {
  case Op::Equal: return with(std::equal_to{});
  case Op::NotEqual: return with(std::not_equal_to{});
  case Op::Less: return with(std::less{});
  case Op::LessEqual: return with(std::less_equal{});
  case Op::Greater: return with(std::greater{});
  case Op::GreaterEqual: return with(std::greater_equal{});
  default: return false;
  }
}

template <class Integer> Bits divide(Integer a, Integer b) {
  if (std::cmp_equal(b, -1)) {
    return 0 - static_cast<Bits>(a); // The host would trap on the lowest value.
  }
  return b == 0 ? 0 : static_cast<Bits>(a / b);
}

template <class Integer> Bits shift_right(Integer a, Bits amount) {
  return static_cast<Bits>(amount < 64 ? a >> amount : (a >> 63) >> 1);
}

/// `Integer` is the 64-bit type with the dtype's signedness.
template <class Integer>
void evaluate_integers(Op op, StorageType dtype, const Elements& elements) {
  const auto of = [](Bits bits) { return static_cast<Integer>(bits); };
  const auto with = [&, row = info(dtype)](auto compute) {
    for_each_pair(elements, [&](Bits a, Bits b) { return extend(compute(a, b), row); });
  };
  if (compare(op, elements, of)) {
    return;
  }
  switch (op) {
  case Op::Add: return with(std::plus{});
  case Op::Subtract: return with(std::minus{});
  case Op::Multiply: return with(std::multiplies{});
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
  default: undefined(op, dtype);
  }
}

/// A NaN loses to a number, and -0 is less than +0.
double lesser(double a, double b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

template <class Decode, class Encode>
void evaluate_floats(Op op, StorageType dtype, const Elements& elements, Decode decode,
                     Encode encode) {
  const auto with = [&](auto compute) {
    for_each_pair(elements, [&](Bits a, Bits b) { return encode(compute(decode(a), decode(b))); });
  };
  const auto call = [&](double (*function)(double)) {
    for_each_pair(elements, [&](Bits a, Bits) { return encode(function(decode(a))); });
  };
  if (compare(op, elements, decode)) {
    return;
  }
  switch (op) {
  case Op::Add: return with(std::plus{});
  case Op::Subtract: return with(std::minus{});
  case Op::Multiply: return with(std::multiplies{});
  case Op::Divide: return with(std::divides{});
  case Op::Min: return with(lesser);
  case Op::Max: return with([](double a, double b) { return -lesser(-a, -b); });
  case Op::Pow: return with([](double a, double b) { return std::pow(a, b); });
  case Op::Negate: return call([](double a) { return -a; });
  case Op::Rsqrt: return call([](double a) { return 1 / std::sqrt(a); });
  case Op::Abs: return call(::fabs);
  case Op::Sqrt: return call(::sqrt);
  case Op::Exp: return call(::exp);
  case Op::Log: return call(::log);
  case Op::Sin: return call(::sin);
  case Op::Cos: return call(::cos);
  case Op::Tanh: return call(::tanh);
  case Op::Erf: return call(::erf);
  case Op::Floor: return call(::floor);
  case Op::Ceil: return call(::ceil);
  case Op::IsNan:
    return for_each_pair(elements, [&](Bits a, Bits) { return std::isnan(decode(a)) ? 1U : 0U; });
  default: undefined(op, dtype);
  }
}

} // namespace

void evaluate(Op op, StorageType from, StorageType to, const Elements& elements) {
  if (op == Op::Select) {
    for (std::size_t i = 0; i < elements.result.size(); ++i) {
      elements.result[i] = elements.operands[elements.operands[0][i] != 0 ? 1 : 2][i];
    }
  } else if (op == Op::Cast) {
    for_each_pair(elements, [&](Bits a, Bits) { return convert(a, from, to); });
  } else if (op == Op::Reinterpret || op == Op::Splat) {
    for_each_pair(elements, [row = info(to)](Bits a, Bits) { return extend(a, row); });
  } else if (from == f32) { // The most common dtype gets loops that the compiler can vectorise.
    evaluate_floats(
        op, from, elements,
        [](Bits a) -> double { return std::bit_cast<float>(static_cast<std::uint32_t>(a)); },
        [](double a) -> Bits { return std::bit_cast<std::uint32_t>(static_cast<float>(a)); });
  } else if (info(from).kind == Kind::Float) {
    evaluate_floats(
        op, from, elements, [from](Bits a) { return decode_float(a, from); },
        [from](double a) { return encode_float(a, from); });
  } else if (info(from).has_sign) {
    evaluate_integers<std::int64_t>(op, from, elements);
  } else {
    evaluate_integers<std::uint64_t>(op, from, elements);
  }
}

} // namespace kiln::detail

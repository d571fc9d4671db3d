// Floats are computed as doubles and rounded: a double has more than twice the digits of an f32,
// so + - * / and sqrt still round correctly.
#include "ir/src/ops/element_loops.hpp"
#include "ir/src/types/convert.hpp"

#include <bit>
#include <cmath>

namespace kiln::detail::elements {
namespace {

/// An approximate function is given its exact value, which is within any bound on its error.
double (*unary_function(Op op, StorageType dtype))(double) {
  switch (op) {
  case Op::Floor: return ::floor;
  case Op::Ceil: return ::ceil;
  case Op::Trunc: return ::trunc;
  case Op::Round: return ::round;
  case Op::Exp: return ::exp;
  case Op::Expm1: return ::expm1;
  case Op::Log: return ::log;
  case Op::Log1p: return ::log1p;
  case Op::Erf: return ::erf;
  case Op::Tan: return ::tan;
  case Op::Asin: return ::asin;
  case Op::Acos: return ::acos;
  case Op::Atan: return ::atan;
  case Op::Sinh: return ::sinh;
  case Op::Cosh: return ::cosh;
  case Op::Asinh: return ::asinh;
  case Op::Acosh: return ::acosh;
  case Op::Atanh: return ::atanh;
  case Op::ApproxSqrt:
  case Op::Sqrt: return ::sqrt;
  case Op::ApproxExp2:
  case Op::Exp2: return ::exp2;
  case Op::ApproxLog2:
  case Op::Log2: return ::log2;
  case Op::ApproxSin:
  case Op::Sin: return ::sin;
  case Op::ApproxCos:
  case Op::Cos: return ::cos;
  case Op::ApproxTanh:
  case Op::Tanh: return ::tanh;
  case Op::RoundEven: return ::roundeven;
  case Op::ApproxRecip: return [](double a) { return 1 / a; };
  case Op::ApproxRsqrt:
  case Op::Rsqrt: return [](double a) { return 1 / std::sqrt(a); };
  default: undefined(op, dtype);
  }
}

/// A double that rounds to `dtype` as the exact `a * b + c` would.
double fuse(double a, double b, double c, StorageType dtype) {
  if (dtype == f64) {
    return std::fma(a, b, c);
  }
  // The product is exact, and Knuth's two-sum finds what the addition loses. Of an inexact sum's
  // two neighbours this takes the odd one, which is never a tie in a narrower format.
  const double product = a * b;
  const double sum = product + c;
  const double part = sum - product;
  const double lost = (product - (sum - part)) + (c - part);
  const bool is_even = (std::bit_cast<Bits>(sum) & 1U) == 0;
  return std::isfinite(sum) && lost != 0 && is_even ? std::nextafter(sum, lost * HUGE_VAL) : sum;
}

/// A NaN loses to a number, and -0 is less than +0.
double lesser(double a, double b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

template <class Decode, class Encode>
void evaluate_with(Op op, StorageType dtype, const Elements& elements, Decode decode,
                   Encode encode) {
  const auto with = [&](auto compute) {
    for_each_pair(elements, [&](Bits a, Bits b) { return encode(compute(decode(a), decode(b))); });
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
  case Op::Negate: return with([](double a, double) { return -a; });
  case Op::Abs: return with([](double a, double) { return std::abs(a); });
  case Op::CopySign: return with([](double a, double b) { return std::copysign(a, b); });
  case Op::Pow: return with([](double a, double b) { return std::pow(a, b); });
  case Op::Hypot: return with([](double a, double b) { return std::hypot(a, b); });
  case Op::Atan2: return with([](double a, double b) { return std::atan2(a, b); });
  case Op::Fma:
    return for_each_triple(elements, [&](Bits a, Bits b, Bits c) {
      return encode(fuse(decode(a), decode(b), decode(c), dtype));
    });
  case Op::IsNan:
    return for_each_pair(elements, [&](Bits a, Bits) { return std::isnan(decode(a)) ? 1U : 0U; });
  case Op::IsInf:
    return for_each_pair(elements, [&](Bits a, Bits) { return std::isinf(decode(a)) ? 1U : 0U; });
  default:
    return with([function = unary_function(op, dtype)](double a, double) { return function(a); });
  }
}

} // namespace

void evaluate_floats(Op op, StorageType dtype, const Elements& elements) {
  if (dtype == f32) { // The most common dtype gets loops that the compiler can vectorise.
    return evaluate_with(
        op, dtype, elements,
        [](Bits a) -> double { return std::bit_cast<float>(static_cast<std::uint32_t>(a)); },
        [](double a) -> Bits { return std::bit_cast<std::uint32_t>(static_cast<float>(a)); });
  }
  evaluate_with(
      op, dtype, elements, [dtype](Bits a) { return decode_float(a, dtype); },
      [dtype](double a) { return encode_float(a, dtype); });
}

} // namespace kiln::detail::elements

// Floats are computed as doubles and rounded: a double has more than twice the digits of an f32,
// so + - * / and sqrt still round correctly.
#include "ir/src/ops/element_loops.hpp"
#include "ir/src/types/convert.hpp"

#include <bit>
#include <cmath>

namespace kiln::detail::elements {
namespace {

/// An approximate function is given its exact value, which is within any bound on its error.
template <class Real> Real inexact(Op op, StorageType dtype, Real a, Real b) {
  switch (op) {
  case Op::Exp: return std::exp(a);
  case Op::Expm1: return std::expm1(a);
  case Op::Log: return std::log(a);
  case Op::Log1p: return std::log1p(a);
  case Op::Erf: return std::erf(a);
  case Op::Erfc: return std::erfc(a);
  case Op::Tan: return std::tan(a);
  case Op::Asin: return std::asin(a);
  case Op::Acos: return std::acos(a);
  case Op::Atan: return std::atan(a);
  case Op::Sinh: return std::sinh(a);
  case Op::Cosh: return std::cosh(a);
  case Op::Asinh: return std::asinh(a);
  case Op::Acosh: return std::acosh(a);
  case Op::Atanh: return std::atanh(a);
  case Op::Pow: return std::pow(a, b);
  case Op::Hypot: return std::hypot(a, b);
  case Op::Atan2: return std::atan2(a, b);
  case Op::ApproxExp2:
  case Op::Exp2: return std::exp2(a);
  case Op::ApproxLog2:
  case Op::Log2: return std::log2(a);
  case Op::ApproxSin:
  case Op::Sin: return std::sin(a);
  case Op::ApproxCos:
  case Op::Cos: return std::cos(a);
  case Op::ApproxTanh:
  case Op::Tanh: return std::tanh(a);
  case Op::ApproxRsqrt:
  case Op::Rsqrt: return 1 / std::sqrt(a);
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
  case Op::Remainder: return with([](double a, double b) { return std::fmod(a, b); });
  case Op::Min: return with(lesser);
  case Op::Max: return with([](double a, double b) { return -lesser(-a, -b); });
  case Op::Negate: return with([](double a, double) { return -a; });
  case Op::Abs: return with([](double a, double) { return std::abs(a); });
  case Op::CopySign: return with([](double a, double b) { return std::copysign(a, b); });
  case Op::Floor: return with([](double a, double) { return std::floor(a); });
  case Op::Ceil: return with([](double a, double) { return std::ceil(a); });
  case Op::Trunc: return with([](double a, double) { return std::trunc(a); });
  case Op::Round: return with([](double a, double) { return std::round(a); });
  case Op::RoundEven: return with([](double a, double) { return ::roundeven(a); });
  case Op::ApproxRecip: return with([](double a, double) { return 1 / a; });
  case Op::ApproxSqrt:
  case Op::Sqrt: return with([](double a, double) { return std::sqrt(a); });
  case Op::Fma:
    return for_each_triple(elements, [&](Bits a, Bits b, Bits c) {
      return encode(fuse(decode(a), decode(b), decode(c), dtype));
    });
  case Op::IsNan:
    return for_each_pair(elements, [&](Bits a, Bits) { return std::isnan(decode(a)) ? 1U : 0U; });
  case Op::IsInf:
    return for_each_pair(elements, [&](Bits a, Bits) { return std::isinf(decode(a)) ? 1U : 0U; });
  default:
    // Some of the C library's functions of a double are further off than a GPU's.
    return with([&](double a, double b) {
      return dtype == f64 ? static_cast<double>(inexact<long double>(op, dtype, a, b))
                          : inexact(op, dtype, a, b);
    });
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

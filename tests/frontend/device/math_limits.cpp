// The limits are those of the CUDA programming guide and of the PTX manual.
#include "tests/frontend/device/math_limits.hpp"

#include <cmath>
#include <numbers>

namespace kiln::test {

std::vector<MathFunction> math_functions() {
  using F = const Float&;
  using R = Real;
  // Where the limit is 0, a long double would round twice.
  const auto quotient = [](R a, R b) { return static_cast<double>(a) / static_cast<double>(b); };
  const auto root = [](R a, R) { return std::sqrt(static_cast<double>(a)); };
  const auto at_least_one = [](R x) { return std::max<R>(1, std::abs(x)); };
  const auto logarithm_error = [=](R power) {
    return [=](R, R, R y) { return std::exp2(power) * at_least_one(y); };
  };
  const auto wave_error = [](R a, R, R) {
    // The hardware multiplies by an f32 that is 0.34 * 2^-23 off 1 / (2 pi), and truncates.
    const R growing = std::min(0x1p-23 * (3 + (1.34 * std::abs(a))), std::exp2(-14.7L));
    return std::abs(a) <= std::numbers::pi ? std::exp2(-21.19L) : growing;
  };
  const auto within_50_turns = [](R a, R) {
    return std::abs(a) <= 100 * std::numbers::pi || !std::isfinite(a);
  };

  // clang-format off
  return {
    {"sqrt", [](F a, F) { return sqrt(a); }, root, 100, {0, 0}},
    {"recip", [](F a, F) { return recip(a); }, [=](R a, R) { return quotient(1, a); }, 100, {0, 0}},
    {"/", [](F a, F b) { return a / b; }, quotient, 100, {0, 0}},
    {"rsqrt", [](F a, F) { return rsqrt(a); }, [](R a, R) { return 1 / sqrtl(a); }, 100, {2, 1}},
    {"exp", [](F a, F) { return exp(a); }, [](R a, R) { return expl(a); }, 110, {2, 1}},
    {"exp2", [](F a, F) { return exp2(a); }, [](R a, R) { return exp2l(a); }, 155, {2, 1}},
    {"expm1", [](F a, F) { return expm1(a); }, [](R a, R) { return expm1l(a); }, 4, {1, 1}},
    {"log", [](F a, F) { return log(a); }, [](R a, R) { return logl(a); }, 4, {1, 1}},
    {"log2", [](F a, F) { return log2(a); }, [](R a, R) { return log2l(a); }, 4, {1, 1}},
    {"log1p", [](F a, F) { return log1p(a); }, [](R a, R) { return log1pl(a); }, 1, {1, 1}},
    {"pow", [](F a, F b) { return pow(a, b); }, [](R a, R b) { return powl(a, b); }, 20, {4, 2}},
    {"hypot", [](F a, F b) { return hypot(a, b); },
     [](R a, R b) { return hypotl(a, b); }, 9, {3, 2}},
    {"erf", [](F a, F) { return erf(a); }, [](R a, R) { return erfl(a); }, 4, {2, 2}},
    {"erfc", [](F a, F) { return erfc(a); }, [](R a, R) { return erfcl(a); }, 11, {4, 5}},
    {"sin", [](F a, F) { return sin(a); }, [](R a, R) { return sinl(a); }, 20, {2, 2}},
    {"cos", [](F a, F) { return cos(a); }, [](R a, R) { return cosl(a); }, 20, {2, 2}},
    {"tan", [](F a, F) { return tan(a); }, [](R a, R) { return tanl(a); }, 20, {4, 2}},
    {"asin", [](F a, F) { return asin(a); }, [](R a, R) { return asinl(a); }, 1, {2, 2}},
    {"acos", [](F a, F) { return acos(a); }, [](R a, R) { return acosl(a); }, 1, {2, 2}},
    {"atan", [](F a, F) { return atan(a); }, [](R a, R) { return atanl(a); }, 8, {2, 2}},
    {"atan2", [](F a, F b) { return atan2(a, b); },
     [](R a, R b) { return atan2l(a, b); }, 8, {3, 2}},
    {"sinh", [](F a, F) { return sinh(a); }, [](R a, R) { return sinhl(a); }, 10, {3, 2}},
    {"cosh", [](F a, F) { return cosh(a); }, [](R a, R) { return coshl(a); }, 10, {2, 1}},
    {"tanh", [](F a, F) { return tanh(a); }, [](R a, R) { return tanhl(a); }, 4, {2, 1}},
    {"asinh", [](F a, F) { return asinh(a); }, [](R a, R) { return asinhl(a); }, 8, {3, 3}},
    {"acosh", [](F a, F) { return acosh(a); }, [](R a, R) { return acoshl(a); }, 8, {4, 3}},
    {"atanh", [](F a, F) { return atanh(a); }, [](R a, R) { return atanhl(a); }, 1, {3, 2}},

    {"approx::recip", [](F a, F) { return approx::recip(a); },
     [=](R a, R) { return quotient(1, a); }, 100, {1, 0}},
    {"approx::divide", [](F a, F b) { return approx::divide(a, b); }, quotient, 100, {2, 0}, {},
     [](R, R b) { return std::abs(b) <= 0x1p126 || !std::isfinite(b); }},
    {"approx::sqrt", [](F a, F) { return approx::sqrt(a); }, root, 100, {2, 0}},
    {"approx::rsqrt", [](F a, F) { return approx::rsqrt(a); },
     [](R a, R) { return 1 / sqrtl(a); }, 100, {2, 1}},
    {"approx::exp2", [](F a, F) { return approx::exp2(a); },
     [](R a, R) { return exp2l(a); }, 130, {2, 1}},
    {"approx::exp", [](F a, F) { return approx::exp(a); }, [](R a, R) { return expl(a); }, 90,
     {0, 1}, [](R a, R, R y) { return 0x1p-23 * (2.5 + (1.173 * std::abs(a))) * y; }},
    {"approx::log2", [](F a, F) { return approx::log2(a); }, [](R a, R) { return log2l(a); }, 4,
     {0, 1}, logarithm_error(-22)},
    {"approx::log", [](F a, F) { return approx::log(a); }, [](R a, R) { return logl(a); }, 4,
     {0, 1}, logarithm_error(-21.41)},
    {"approx::pow", [](F a, F b) { return approx::pow(a, b); },
     [](R a, R b) { return powl(a, b); }, 20, {0, 2},
     [=](R a, R b, R y) { return 0x1p-22 * (2 + (std::abs(b) * at_least_one(log2l(a)))) * y; },
     [](R a, R b) { return a > 0 && std::isfinite(a) && std::abs(b) <= 1024; }},
    {"approx::sin", [](F a, F) { return approx::sin(a); }, [](R a, R) { return sinl(a); }, 7,
     {0, 2}, wave_error, within_50_turns},
    {"approx::cos", [](F a, F) { return approx::cos(a); }, [](R a, R) { return cosl(a); }, 7,
     {0, 2}, wave_error, within_50_turns},
    {"approx::tanh", [](F a, F) { return approx::tanh(a); }, [](R a, R) { return tanhl(a); }, 4,
     {0, 1}, [](R, R, R y) { return 0x1p-11 * std::abs(y); }},
  };
  // clang-format on
}

} // namespace kiln::test

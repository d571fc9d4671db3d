// The float operations that give the same bits on every device, against plain C++.
#include "tests/frontend/device/operations.hpp"

#include <cmath>

namespace kiln::test {
namespace {

/// A NaN loses to a number, and -0 is less than +0.
double lesser(double a, double b) {
  if (a == b) {
    return std::signbit(a) ? a : b;
  }
  return std::fmin(a, b);
}

Operations float_operations(StorageType dtype) {
  Operations operations{dtype};
  // Rounding an f64 result again is harmless, since it has twice the digits of an f32.
  const auto add = [&](const char* label, decltype(Operation::on_device) on_device,
                       double (*on_host)(double, double)) {
    const auto rounded = [=](Real a, Real b) {
      return converted(on_host(static_cast<double>(a), static_cast<double>(b)), f64, dtype);
    };
    operations.rows.push_back({label, std::move(on_device), rounded});
  };
  using N = Operands;
  using D = double;
  add("+", std::plus{}, [](D a, D b) { return a + b; });
  add("-", std::minus{}, [](D a, D b) { return a - b; });
  add("*", std::multiplies{}, [](D a, D b) { return a * b; });
  add("/", std::divides{}, [](D a, D b) { return a / b; });
  add("%", std::modulus{}, [](D a, D b) { return std::fmod(a, b); });
  // clang-format off
  add("min", [](N a, N b) { return min(a, b); }, lesser);
  add("max", [](N a, N b) { return max(a, b); }, [](D a, D b) { return -lesser(-a, -b); });
  add("negate", [](N a, N) { return -a; }, [](D a, D) { return -a; });
  add("abs", [](N a, N) { return abs(a); }, [](D a, D) { return std::abs(a); });
  add("sqrt", [](N a, N) { return sqrt(a); }, [](D a, D) { return std::sqrt(a); });
  add("floor", [](N a, N) { return floor(a); }, [](D a, D) { return std::floor(a); });
  add("ceil", [](N a, N) { return ceil(a); }, [](D a, D) { return std::ceil(a); });
  add("is_nan", [](N a, N) { return is_nan(a); }, [](D a, D) { return std::isnan(a) ? 1.0 : 0.0; });
  add("is_inf", [](N a, N) { return is_inf(a); }, [](D a, D) { return std::isinf(a) ? 1.0 : 0.0; });
  add("recip", [](N a, N) { return recip(a); }, [](D a, D) { return 1 / a; });
  add("trunc", [](N a, N) { return trunc(a); }, [](D a, D) { return std::trunc(a); });
  add("round", [](N a, N) { return round(a); }, [](D a, D) { return std::round(a); });
  add("round_even", [](N a, N) { return round_even(a); }, [](D a, D) { return std::rint(a); });
  add("copysign", [](N a, N b) { return copysign(a, b); },
      [](D a, D b) { return std::copysign(a, b); });
  add("clamp", [](N a, N b) { return clamp(a, -2, b); },
      [](D a, D b) { return lesser(std::fmax(a, -2), b); });
  // clang-format on
  operations.add_comparisons();
  return operations;
}

TEST_CASE_FIXTURE(OnDevice, "operations on floats agree with IEEE arithmetic" *
                                doctest::test_suite("by architecture")) {
  for (const StorageType dtype : float_dtypes) {
    const Operations operations = float_operations(dtype);
    operations.check(*this, 1, 1);
    operations.check(*this, 2, 2);
    operations.check_folded(*this);
  }
}

TEST_CASE_FIXTURE(OnDevice, "operations on packed floats take odd lane counts and scalars" *
                                doctest::test_suite("by architecture")) {
  for (const StorageType dtype : {f16, bf16}) {
    const Operations operations = float_operations(dtype);
    operations.check(*this, 5, 5);
    operations.check(*this, 4, 1);
    operations.check(*this, 1, 3);
  }
  float_operations(e4m3).check(*this, 3, 1);
}

TEST_CASE_FIXTURE(OnDevice, "operations on floats that fuse round only once" *
                                doctest::test_suite("by architecture")) {
  const Kernel kernel{"fma", [](Scope& s, In<Float> a, In<Float> b, In<Float> c, Out<Float> y) {
                        const Int i = s.unit_pos();
                        y[i] = fma(a[i], b[i], c[i]);
                      }};
  for (const StorageType dtype : float_dtypes) {
    // The first two products are ties, which the least addend decides.
    const Real e = epsilon(dtype);
    const Real most = highest(dtype);
    const Values a{1 + e, 1 + e, 1 + e, most, 0, not_a_number};
    const Values b{1.5, 1.5, 1 - e, 2, -3, 1};
    const Values c{-tiniest(dtype), tiniest(dtype), -1, -most, -0.0L, 1};
    for (const int lanes : {1, 3}) {
      const auto operand = [&](const Values& values) {
        return upload(values, dtype).vectorized(lanes);
      };
      const Tensor y = stream.empty(dtype, {6});
      kernel.launch(stream, Grid(1, 6 / lanes), operand(a), operand(b), operand(c),
                    y.vectorized(lanes));
      check(y, {1.5 + e, 1.5 + (2 * e), -e * e, most, -0.0L, not_a_number});
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "the two zeros stay apart, and subnormal results are kept") {
  const Kernel kernel{"zeros", [](Scope& s, Out<Float> y, Float least_normal) {
                        y[0] = 1 / s.constant(0.0, f32);
                        y[1] = 1 / s.constant(-0.0, f32);
                        y[2] = least_normal * 0.25;
                      }};
  const Tensor y = stream.empty(f32, {3});
  kernel.launch(stream, Grid(1, 1), y, std::bit_cast<float>(0x00800000));
  check(y, {infinity, -infinity, std::bit_cast<float>(0x00200000)});
}

TEST_CASE_FIXTURE(OnDevice, "a strict kernel rounds the product before it adds") {
  const Kernel kernel{"strict",
                      [](Scope&, In<Float> x, Out<Float> y) {
                        y[0] = x[0] * x[1] + x[2];
                        y[1] = lane(join({x[1], x[0]}) * join({x[0], x[1]}) + x[2], 1);
                      },
                      {.strict = true}};
  for (const StorageType dtype : float_dtypes) {
    // The product is 1 - epsilon^2, which rounds to 1. Fused, the result is -epsilon^2.
    const Tensor y = stream.empty(dtype, {2});
    kernel.launch(stream, Grid(1, 1), upload({1 + epsilon(dtype), 1 - epsilon(dtype), -1}, dtype),
                  y);
    check(y, {0, 0});
  }
}

} // namespace
} // namespace kiln::test

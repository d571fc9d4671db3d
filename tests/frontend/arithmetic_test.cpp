// Every elementwise operation on every dtype, against plain C++ on all pairs of edge values.
#include "tests/support/fixtures.hpp"

#include <cmath>
#include <optional>

namespace kiln::test {
namespace {

using Operands = const Number&;
/// Nothing, where the language leaves the result undefined.
using Result = std::optional<Real>;

struct Operation {
  std::string name;
  std::function<Number(Operands, Operands)> on_device;
  std::function<Result(Real, Real)> on_host;
  Tolerance tolerance{};
};
using Operations = std::vector<Operation>;

Real truth(bool holds) { return holds ? 1 : 0; }

void add_comparisons(Operations& operations) {
  const auto add = [&](const char* label, auto compare) {
    operations.push_back({label, [=](Operands a, Operands b) { return Number(compare(a, b)); },
                          [=](Real a, Real b) { return truth(compare(a, b)); }});
  };
  add("==", [](const auto& a, const auto& b) { return a == b; });
  add("!=", [](const auto& a, const auto& b) { return a != b; });
  add("<", [](const auto& a, const auto& b) { return a < b; });
  add("<=", [](const auto& a, const auto& b) { return a <= b; });
  add(">", [](const auto& a, const auto& b) { return a > b; });
  add(">=", [](const auto& a, const auto& b) { return a >= b; });
  operations.push_back({"select", [](Operands a, Operands b) { return select(a > b, a, b); },
                        [](Real a, Real b) { return a > b ? a : b; }});
}

void add_bitwise(Operations& operations, StorageType dtype) {
  const auto add = [&](const char* label, auto combine) {
    operations.push_back({label, combine, [=](Real a, Real b) {
                            return decode(combine(encode(a, dtype), encode(b, dtype)), dtype);
                          }});
  };
  add("&", std::bit_and{});
  add("|", std::bit_or{});
  add("^", std::bit_xor{});
}

Operations bool_operations() {
  Operations operations{
      {"!", [](Operands a, Operands) { return Number(!a.as<Bool>()); },
       [](Real a, Real) { return 1 - a; }},
      {"&&", [](Operands a, Operands b) { return Number(a.as<Bool>() && b.as<Bool>()); },
       [](Real a, Real b) { return a * b; }},
      {"||", [](Operands a, Operands b) { return Number(a.as<Bool>() || b.as<Bool>()); },
       [](Real a, Real b) { return std::max(a, b); }}};
  add_bitwise(operations, boolean);
  add_comparisons(operations);
  return operations;
}

Operations integer_operations(StorageType dtype) {
  // Unsigned arithmetic wraps, and signed arithmetic must stay in range.
  const auto arithmetic = [dtype](auto compute) {
    return [=](Real a, Real b) -> Result {
      const Real exact = compute(a, b);
      if (!has_sign(dtype)) {
        return decode(compute(encode(a, dtype), encode(b, dtype)), dtype);
      }
      return exact < lowest(dtype) || exact > highest(dtype) ? Result{} : exact;
    };
  };
  const auto divides = [dtype](Real a, Real b) {
    return b != 0 && (b != -1 || a != lowest(dtype));
  };
  const auto is_oversized = [dtype](Real b) { return b < 0 || b >= 8.0L * size_of(dtype); };

  Operations operations{
      {"+", std::plus{}, arithmetic(std::plus{})},
      {"-", std::minus{}, arithmetic(std::minus{})},
      {"*", std::multiplies{}, arithmetic(std::multiplies{})},
      {"/", std::divides{},
       [=](Real a, Real b) { return divides(a, b) ? (a - std::fmod(a, b)) / b : Result{}; }},
      {"%", std::modulus{},
       [=](Real a, Real b) { return divides(a, b) ? std::fmod(a, b) : Result{}; }},
      {"negate", [](Operands a, Operands) { return -a; },
       arithmetic([](auto a, auto) { return 0 - a; })},
      {"abs", [](Operands a, Operands) { return abs(a); },
       [=](Real a, Real) { return -a > highest(dtype) ? Result{} : std::abs(a); }},
      {"min", [](Operands a, Operands b) { return min(a, b); },
       [](Real a, Real b) { return std::min(a, b); }},
      {"max", [](Operands a, Operands b) { return max(a, b); },
       [](Real a, Real b) { return std::max(a, b); }},
      {"~", [](Operands a, Operands) { return ~a; },
       [=](Real a, Real) { return decode(~encode(a, dtype), dtype); }},
      {"<<", [](Operands a, Operands b) { return a << b; },
       [=](Real a, Real b) {
         return is_oversized(b) ? 0 : decode(encode(a, dtype) << static_cast<int>(b), dtype);
       }},
      {">>", [](Operands a, Operands b) { return a >> b; },
       [=](Real a, Real b) {
         return std::floor(std::ldexp(a, is_oversized(b) ? -64 : -static_cast<int>(b)));
       }}};
  add_bitwise(operations, dtype);
  add_comparisons(operations);
  return operations;
}

/// A NaN loses to a number, and -0 is less than +0.
double lesser(double a, double b) {
  if (a == b) {
    return std::signbit(a) ? a : b;
  }
  return std::fmin(a, b);
}

Operations float_operations(StorageType dtype) {
  Operations operations;
  // Rounding an f64 result again is harmless, since it has twice the digits of an f32.
  const auto add = [&](const char* label, decltype(Operation::on_device) on_device,
                       double (*on_host)(double, double), Tolerance tolerance = {}) {
    const auto rounded = [=](Real a, Real b) {
      return converted(on_host(static_cast<double>(a), static_cast<double>(b)), f64, dtype);
    };
    operations.push_back({label, std::move(on_device), rounded, tolerance});
  };
  using N = Operands;
  using D = double;
  add("+", std::plus{}, [](D a, D b) { return a + b; });
  add("-", std::minus{}, [](D a, D b) { return a - b; });
  add("*", std::multiplies{}, [](D a, D b) { return a * b; });
  add("/", std::divides{}, [](D a, D b) { return a / b; });
  // clang-format off
  add("min", [](N a, N b) { return min(a, b); }, lesser);
  add("max", [](N a, N b) { return max(a, b); }, [](D a, D b) { return -lesser(-a, -b); });
  add("negate", [](N a, N) { return -a; }, [](D a, D) { return -a; });
  add("abs", [](N a, N) { return abs(a); }, [](D a, D) { return std::abs(a); });
  add("sqrt", [](N a, N) { return sqrt(a); }, [](D a, D) { return std::sqrt(a); });
  add("floor", [](N a, N) { return floor(a); }, [](D a, D) { return std::floor(a); });
  add("ceil", [](N a, N) { return ceil(a); }, [](D a, D) { return std::ceil(a); });
  add("is_nan", [](N a, N) { return is_nan(a); }, [](D a, D) { return std::isnan(a) ? 1.0 : 0.0; });

  // CUDA's functions are within 4 units in the last place. Narrow floats use those of f32.
  const Real places = size_of(dtype) == 2 ? 1 : 5;
  const Tolerance near{.relative = places * epsilon(dtype), .absolute = places * tiniest(dtype)};
  add("rsqrt", [](N a, N) { return rsqrt(a); }, [](D a, D) { return 1 / std::sqrt(a); }, near);
  add("exp", [](N a, N) { return exp(a); }, [](D a, D) { return std::exp(a); }, near);
  add("log", [](N a, N) { return log(a); }, [](D a, D) { return std::log(a); }, near);
  add("sin", [](N a, N) { return sin(a); }, [](D a, D) { return std::sin(a); }, near);
  add("cos", [](N a, N) { return cos(a); }, [](D a, D) { return std::cos(a); }, near);
  add("tanh", [](N a, N) { return tanh(a); }, [](D a, D) { return std::tanh(a); }, near);
  add("erf", [](N a, N) { return erf(a); }, [](D a, D) { return std::erf(a); }, near);
  add("pow", [](N a, N b) { return pow(a, b); }, [](D a, D b) { return std::pow(a, b); }, near);
  // clang-format on
  add_comparisons(operations);
  return operations;
}

/// Runs all the operations in one kernel, each on a row of its own, as values of `computed_as`.
void check_operations(const Fixture& on, const Operations& operations, StorageType dtype,
                      StorageType computed_as) {
  const Values edges = edge_values(dtype);
  const std::int64_t pairs = (std::ssize(edges) * std::ssize(edges) + 1) / 2 * 2;
  Values lefts;
  Values rights;
  std::vector<Values> expected(operations.size());
  for (std::size_t row = 0; row < operations.size(); ++row) {
    for (std::int64_t pair = 0; pair < pairs; ++pair) {
      const Real a = edges[pair / edges.size() % edges.size()];
      const Real b = edges[pair % edges.size()];
      const bool is_defined = operations[row].on_host(a, b).has_value();
      lefts.push_back(is_defined ? a : 1);
      rights.push_back(is_defined ? b : 1);
      expected[row].push_back(operations[row].on_host(lefts.back(), rights.back()).value_or(0));
    }
  }

  const Kernel kernel{"operations", [&](Scope& s, In<Number> a, In<Number> b, Out<Number> y) {
                        for (int row = 0; row < std::ssize(operations); ++row) {
                          const Int i = s.absolute_pos() + s.cube_count() * row;
                          const Number result = operations[row].on_device(cast(a[i], computed_as),
                                                                          cast(b[i], computed_as));
                          y[i] = cast(result, dtype);
                        }
                      }};
  const Tensor a = on.upload(lefts, dtype);
  const Tensor b = on.upload(rights, dtype);
  for (const int lanes : {1, 2}) {
    const Tensor y = on.stream.empty_like(a);
    kernel.launch(on.stream, Grid(pairs / lanes, 1), a.vectorized(lanes), b.vectorized(lanes),
                  y.vectorized(lanes));
    for (std::int64_t row = 0; row < std::ssize(operations); ++row) {
      INFO(operations[row].name, " in ", lanes, " lanes, on pairs of ", edges.size(), " values");
      on.check(y.slice(0, row * pairs, (row + 1) * pairs), expected[row],
               operations[row].tolerance);
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "operations on bools follow their truth tables") {
  check_operations(*this, bool_operations(), boolean, boolean);
}

TEST_CASE_FIXTURE(OnDevice, "operations on integers agree with arithmetic") {
  for (const StorageType dtype : integer_dtypes) {
    check_operations(*this, integer_operations(dtype), dtype, dtype);
  }
}

TEST_CASE_FIXTURE(OnDevice, "operations on indices agree with those on i32") {
  check_operations(*this, integer_operations(i32), i32, index_type);
}

TEST_CASE_FIXTURE(OnDevice, "operations on floats agree with IEEE arithmetic") {
  for (const StorageType dtype : float_dtypes) {
    check_operations(*this, float_operations(dtype), dtype, dtype);
  }
}

TEST_CASE_FIXTURE(OnDevice, "division truncates, for constants and at run time") {
  const Kernel kernel{"divide", [](Scope& s, Out<Int> y, Int seven, Int two) {
                        int next = 0;
                        for (const auto& [a, b] :
                             {std::pair{seven, two}, {s.constant(7, i32), s.constant(2, i32)}}) {
                          for (const Int& result : {-a / b, -a % b, a / -b, a % -b}) {
                            y[next++] = result;
                          }
                        }
                      }};
  const Tensor y = stream.empty(i32, {8});
  kernel.launch(stream, Grid(1, 1), y, 7, 2);
  check(y, {-3, -1, -3, 1, -3, -1, -3, 1});
}

TEST_CASE_FIXTURE(OnDevice, "a right shift keeps the sign, even when it is oversized") {
  const Kernel kernel{"shift", [](Scope& s, Out<Int> y, Int x) {
                        const Int known = cast(s.constant(-16, i32), x.dtype());
                        y[0] = x >> 2;
                        y[1] = x >> 33;
                        y[2] = known >> 2;
                        y[3] = known >> 33;
                      }};
  const Tensor with_sign = stream.empty(i32, {4});
  kernel.launch(stream, Grid(1, 1), with_sign, -16);
  check(with_sign, {-4, -1, -4, -1});
  const Tensor without_sign = stream.empty(u32, {4});
  kernel.launch(stream, Grid(1, 1), without_sign, 0xfffffff0U);
  check(without_sign, {0x3ffffffc, 0, 0x3ffffffc, 0});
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
                      [](Scope&, In<Float> x, Out<Float> y) { y[0] = x[0] * x[1] + x[2]; },
                      {.strict = true}};
  for (const StorageType dtype : float_dtypes) {
    // The product is 1 - epsilon^2, which rounds to 1. Fused, the result is -epsilon^2.
    const Tensor y = stream.empty(dtype, {1});
    kernel.launch(stream, Grid(1, 1), upload({1 + epsilon(dtype), 1 - epsilon(dtype), -1}, dtype),
                  y);
    check(y, {0});
  }
}

} // namespace
} // namespace kiln::test

// Measures the error of every math function in every float dtype.
#include "tests/frontend/device/math_limits.hpp"

#include <cmath>
#include <cstdlib>
#include <future>
#include <iomanip>
#include <iostream>
#include <map>
#include <random>
#include <sstream>

namespace kiln::test {
namespace {

/// Set to a count of inputs, it also has the worst errors printed. From 65536 on, they include
/// every value of 16 bits.
constexpr const char* inputs_variable = "KILN_TEST_MATH_INPUTS";

struct MathInputs {
  Values lefts;
  Values rights;
};

/// Every pair of edge values, then `count` pairs of any bits, and `count` in the function's range.
MathInputs math_inputs(const MathFunction& function, StorageType dtype, std::uint64_t count) {
  MathInputs inputs;
  const auto add = [&](Real a, Real b) {
    inputs.lefts.push_back(a);
    inputs.rights.push_back(b);
  };
  const Values edges = edge_values(dtype);
  for (std::size_t i = 0; i < edges.size() * edges.size(); ++i) {
    add(edges[i / edges.size()], edges[i % edges.size()]);
  }
  std::mt19937_64 random(1);
  const auto uniform = [&] {
    return converted(decode(random(), i64) * 0x1p-63L * function.range, f64, dtype);
  };
  for (std::uint64_t i = 0; i < count; ++i) {
    add(decode(i * 0x9e3779b97f4a7c15, dtype), decode(random(), dtype));
    const Real a = uniform();
    add(a, uniform());
  }
  return inputs;
}

/// Neighbouring floats differ by 1.
Real ordinal(Real value, StorageType dtype) {
  return std::copysign(static_cast<Real>(encode(std::abs(value), dtype)), value);
}

/// One result's error, and its limit in the same measure.
struct Miss {
  Real error = 0;
  Real limit = 0;

  [[nodiscard]] Real share() const { return error == 0 ? 0 : error / limit; }
};

Miss right_if(bool holds) { return {.error = holds ? 0 : infinity, .limit = 0}; }

/// Whether an approximate function may take it as zero.
bool may_flush(Real x) { return x != 0 && std::abs(x) < 0x1p-126; }

bool has_limit_at(const MathFunction& function, Real a, Real b) {
  return !may_flush(a) && !may_flush(b) && (!function.has_limit || function.has_limit(a, b));
}

Miss miss_of(const MathFunction& function, StorageType dtype, Real a, Real b, Real found) {
  const Real exact = function.exact(a, b);
  const Real rounded = converted(exact, f64, dtype);
  const bool is_rough = function.is_approximate() && dtype != f64;
  if (is_rough && !has_limit_at(function, a, b)) {
    return {};
  }
  if (is_rough && may_flush(exact / 2)) {
    return right_if(std::abs(found) < 0x1p-124);
  }
  if (std::isnan(exact) || std::isnan(found)) {
    return right_if(std::isnan(exact) && std::isnan(found));
  }
  const bool has_own_limit = is_rough && function.error;
  if (std::isinf(exact) || (exact == 0 && !has_own_limit)) {
    return right_if(encode(found, dtype) == encode(rounded, dtype));
  }
  if (!has_own_limit) {
    const Real ulps = function.ulps[dtype == f64 ? 1 : 0];
    return {std::abs(ordinal(found, dtype) - ordinal(rounded, dtype)),
            size_of(dtype) < 4 ? std::min<Real>(ulps, 1) : ulps};
  }
  // A narrow float then rounds the f32, which takes it at most half a step further.
  const auto finite = [&](Real x) { return std::clamp(x, lowest(dtype), highest(dtype)); };
  const Real step = std::max(std::ldexp(epsilon(dtype), std::ilogb(finite(found))), tiniest(dtype));
  const Real error = std::abs(finite(found) - finite(exact)) - (dtype == f32 ? 0 : step / 2);
  return {std::max<Real>(error, 0), function.error(a, b, exact)};
}

void math_kernel(Scope& s, In<Float> a, In<Float> b, Out<Float> y, std::int64_t row_length) {
  s.if_(s.absolute_pos() < row_length, [&] {
    std::int64_t row = 0;
    for (const MathFunction& function : math_functions()) {
      const Int i = s.absolute_pos() + row_length * row++;
      y[i] = function.on_device(a[i], b[i]);
    }
  });
}

/// Checks each function, and gives its worst error: in ulps, or as a share of its own limit.
std::vector<std::string> check_math(const Fixture& on, StorageType dtype, std::uint64_t count) {
  const std::vector<MathFunction> functions = math_functions();
  MathInputs all;
  for (const MathFunction& function : functions) {
    const MathInputs own = math_inputs(function, dtype, count);
    all.lefts.insert(all.lefts.end(), own.lefts.begin(), own.lefts.end());
    all.rights.insert(all.rights.end(), own.rights.begin(), own.rights.end());
  }
  const std::int64_t length = std::ssize(all.lefts) / std::ssize(functions);
  const Tensor y = on.stream.empty(dtype, {std::ssize(all.lefts)});
  Kernel{"math", math_kernel, {.checked = false}}.launch(on.stream, Grid::covering(length),
                                                         on.upload(all.lefts, dtype),
                                                         on.upload(all.rights, dtype), y, length);
  const Values found = on.download(y);

  std::vector<std::string> cells;
  for (std::int64_t row = 0; row < std::ssize(functions); ++row) {
    const MathFunction& function = functions[row];
    Miss worst;
    std::int64_t at = 0;
    for (std::int64_t i = row * length; i < (row + 1) * length; ++i) {
      const Miss miss = miss_of(function, dtype, all.lefts[i], all.rights[i], found[i]);
      if (std::pair{miss.share(), miss.error} > std::pair{worst.share(), worst.error}) {
        worst = miss;
        at = i;
      }
    }
    std::ostringstream text;
    text << std::setprecision(21) << function.name << " of " << name(dtype) << " gives "
         << found[at] << " for " << all.lefts[at] << " and " << all.rights[at];
    CHECK_MESSAGE(worst.error <= worst.limit, text.str());
    text.str("");
    const bool is_share = function.error && dtype != f64;
    text << std::fixed << std::setprecision(0) << (is_share ? 100 * worst.share() : worst.error)
         << (is_share ? "%" : "") << (worst.error <= worst.limit ? "" : "!");
    cells.push_back(text.str());
  }
  return cells;
}

TEST_CASE_FIXTURE(OnDevice, "operations on floats that are inexact stay within their limits" *
                                doctest::test_suite("by architecture")) {
  const char* asked = std::getenv(inputs_variable);
  std::vector<std::string> lines{"| Function |"};
  for (const MathFunction& function : math_functions()) {
    lines.push_back("| " + function.name + " |");
  }
  std::map<StorageType, std::future<std::vector<std::string>>> columns;
  for (const StorageType dtype : float_dtypes) {
    const std::uint64_t usual = size_of(dtype) == 1 ? 256 : 1024;
    const std::uint64_t count = asked == nullptr ? usual : std::stoull(asked);
    columns[dtype] = std::async(std::launch::async, check_math, Fixture(device), dtype, count);
  }
  for (auto& [dtype, column] : columns) {
    const std::vector<std::string> cells = column.get();
    lines.front() += " " + name(dtype) + " |";
    for (std::size_t row = 0; row < cells.size(); ++row) {
      lines[row + 1] += " " + cells[row] + " |";
    }
  }
  if (asked != nullptr ||
      std::ranges::any_of(lines, [](const std::string& line) { return contains(line, "!"); })) {
    std::cout << "The worst errors on " << device.description()
              << ", in ulps or in % of the limit:\n";
    for (const std::string& line : lines) {
      std::cout << line << '\n';
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "a math function gives each lane of a vector what it gives a scalar") {
  const Kernel kernel{"lanes", [](Scope& s, In<Float> x, Out<Float> y) {
                        const Float v = x[s.unit_pos()];
                        int row = 0;
                        for (const Float& result :
                             {exp(v), pow(v, 1.5), atan2(2, v), approx::exp2(v), approx::tanh(v),
                              approx::divide(3, v)}) {
                          y[s.unit_pos() + x.len() * row++] = result;
                        }
                      }};
  for (const StorageType dtype : {f16, bf16, f32}) {
    const Tensor x =
        upload(tabulate(48, [](auto i) { return static_cast<Real>(i + 1) / 16; }), dtype);
    const Tensor scalars = stream.empty(dtype, {6 * x.size()});
    const Tensor vectors = stream.empty_like(scalars);
    kernel.launch(stream, Grid(1, 48), x, scalars);
    kernel.launch(stream, Grid(1, 16), x.vectorized(3), vectors.vectorized(3));
    check(vectors, download(scalars));
  }
}

} // namespace
} // namespace kiln::test

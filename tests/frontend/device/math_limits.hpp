// Each math function with its exact value and its limit of error, as docs/math.md states them.
#pragma once

#include "tests/support/fixtures.hpp"

namespace kiln::test {

struct MathFunction {
  std::string name;
  std::function<Float(const Float&, const Float&)> on_device;
  std::function<Real(Real, Real)> exact;
  /// Half of the inputs are uniform in [-range, range], where the function does the most.
  Real range;
  /// Steps from the correctly rounded result, in f32 and in f64.
  std::array<Real, 2> ulps;
  /// For f32 and narrower, in place of `ulps`: the error allowed, given a, b and the exact value.
  std::function<Real(Real, Real, Real)> error{};
  /// The inputs for which an approximate function has a limit.
  std::function<bool(Real, Real)> has_limit{};

  [[nodiscard]] bool is_approximate() const { return name.starts_with("approx::"); }
};

std::vector<MathFunction> math_functions();

} // namespace kiln::test

// The softmaxes and the norms of one row, in long double.
#pragma once

#include "tests/support/numbers.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln::test {

inline Real mean_of(const Values& row) {
  return std::accumulate(row.begin(), row.end(), Real{0}) / static_cast<Real>(row.size());
}

template <class Function> Values mapped(Values row, const Function& function) {
  std::ranges::transform(row, row.begin(), function);
  return row;
}

inline Values log_softmax_of(const Values& row) {
  const Real most = std::ranges::max(row);
  const Real sum = mean_of(mapped(row, [&](Real x) { return std::exp(x - most); })) * row.size();
  return mapped(row, [&](Real x) { return (x - most) - std::log(sum); });
}

inline Values softmax_of(const Values& row) {
  return mapped(log_softmax_of(row), [](Real x) { return std::exp(x); });
}

inline Values rms_norm_of(const Values& row, Real eps) {
  const Real root = std::sqrt(mean_of(mapped(row, [](Real x) { return x * x; })) + eps);
  return mapped(row, [&](Real x) { return x / root; });
}

inline Values layer_norm_of(const Values& row, Real eps) {
  return rms_norm_of(mapped(row, [mean = mean_of(row)](Real x) { return x - mean; }), eps);
}

inline Values running_sums(Values row) {
  std::partial_sum(row.begin(), row.end(), row.begin());
  return row;
}

} // namespace kiln::test

// What the benchmark programs share. Each prints one "name seconds" line for each sample.
#pragma once

#include <kiln/kiln.hpp>

#include <chrono>
#include <cmath>
#include <iostream>
#include <numbers>

namespace kiln::bench {

inline void gelu_kernel(Scope& s, In<Float> x, Out<Float> y) {
  const Int i = s.absolute_pos();
  s.if_(i < x.len(), [&] { y[i] = ops::gelu(x[i]); });
}

inline double exact_gelu(double x) { return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2; }

inline void require(bool holds, const std::string& what) {
  if (!holds) {
    throw std::runtime_error(what + " failed");
  }
}

template <class Work> double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline void report(std::string_view name, double seconds) {
  std::cout << name << ' ' << seconds << '\n';
}

} // namespace kiln::bench

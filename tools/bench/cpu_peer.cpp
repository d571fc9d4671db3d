// Some of the work of cpu_work.cpp, as C++ loops. cpu.py builds it for the host.
#include <cmath>
#include <cstdint>
#include <numbers>

extern "C" void peer_gelu(const float* __restrict x, float* __restrict y, std::int64_t rows,
                          std::int64_t columns) {
  const std::int64_t size = rows * columns;
#pragma omp parallel for simd
  for (std::int64_t i = 0; i < size; ++i) {
    y[i] = 0.5F * x[i] * (1 + std::erf(x[i] / std::numbers::sqrt2_v<float>));
  }
}

/// In tiles, as the kernel is. The extents are whole tiles.
extern "C" void peer_transpose(const float* __restrict x, float* __restrict y, std::int64_t rows,
                               std::int64_t columns) {
  constexpr std::int64_t side = 32;
#pragma omp parallel for collapse(2)
  for (std::int64_t top = 0; top < rows; top += side) {
    for (std::int64_t left = 0; left < columns; left += side) {
      for (std::int64_t column = left; column < left + side; ++column) {
        for (std::int64_t row = top; row < top + side; ++row) {
          y[(column * rows) + row] = x[(row * columns) + column];
        }
      }
    }
  }
}

/// Shows how fast these threads can read memory at all. The sum goes to the first element of `y`.
extern "C" void peer_sum(const float* __restrict x, float* __restrict y, std::int64_t rows,
                         std::int64_t columns) {
  double total = 0;
#pragma omp parallel for reduction(+ : total)
  for (std::int64_t row = 0; row < rows; ++row) {
    float sum = 0;
    for (std::int64_t column = 0; column < columns; ++column) {
      sum += x[(row * columns) + column];
    }
    total += sum;
  }
  *y = static_cast<float>(total);
}

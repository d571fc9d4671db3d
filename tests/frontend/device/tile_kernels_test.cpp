// Whole kernels on tiles, against plain loops. The inputs are small integers, so products are
// exact.
#include "tests/frontend/tile_kernels.hpp"
#include "tests/support/fixtures.hpp"

#include <cmath>

namespace kiln::test {
namespace {

/// -1, 0 and 1, in an order that depends on `salt`.
Values signs(std::int64_t count, std::int64_t salt) {
  return tabulate(count, [=](std::int64_t i) { return ((((i * i) + (i * salt)) / 7) % 3) - 1; });
}

Real row_product(const Values& a, std::int64_t i, const Values& b, std::int64_t j, std::int64_t k) {
  Real sum = 0;
  for (std::int64_t at = 0; at < k; ++at) {
    sum += a[(i * k) + at] * b[(j * k) + at];
  }
  return sum;
}

bool is_near(double value, Real exact, Real relative) {
  return std::abs(value - exact) <= (relative * std::abs(exact)) + 1e-6;
}

TEST_CASE_FIXTURE(OnDevice, "a fused residual RMSNorm gives fp8 and a scale, at any width") {
  const Kernel kernel{"residual_norm", residual_norm};
  constexpr std::int64_t rows = 3;
  for (const std::int64_t width : {1, 24, 64, 197, 1032}) {
    CAPTURE(width);
    const Values x = signs(rows * width, 3);
    const Values sums = tabulate(rows * width, [&](auto i) { return x[i] + 2 + (i % 5); });
    const Values weight = tabulate(width, [](auto i) { return 1 + (i % 3); });
    const Tensor residual =
        upload(tabulate(rows * width, [](auto i) { return 2 + (i % 5); }), bf16);
    const Tensor y = stream.empty(e4m3, {rows, width});
    const Tensor scales = stream.empty(f32, {rows});
    kernel.launch(stream, Grid(rows), upload(x, bf16).reshape({rows, width}),
                  residual.reshape({rows, width}), upload(weight, bf16), y, scales, width);
    check(residual, sums);
    const std::vector<double> steps = stream.download_as<double>(y);
    const std::vector<float> scale = stream.download<float>(scales);
    int misses = 0;
    for (std::int64_t i = 0; i < rows * width; ++i) {
      const Real squares = row_product(sums, i / width, sums, i / width, width);
      const Real exact = sums[i] * weight[i % width] / std::sqrt((squares / Real(width)) + 1e-5);
      misses += is_near(steps[i] * scale[i / width], exact, 0x1p-4) ? 0 : 1;
    }
    CHECK(misses == 0);
    CHECK(std::ranges::max(steps) == 448);
  }
}

TEST_CASE_FIXTURE(OnDevice, "a gated MLP has both its products in one kernel") {
  constexpr std::int64_t m = 131;
  constexpr std::int64_t n = 72;
  constexpr std::int64_t k = 136;
  const Values x = signs(m * k, 1);
  const Values w1 = signs(n * k, 4);
  const Values w2 = signs(n * k, 9);
  const Tensor out = stream.empty(bf16, {m, n});
  Kernel{"gated_mlp", gated_mlp}.launch(stream, Grid(2), upload(x, bf16).reshape({m, k}),
                                        upload(w1, bf16).reshape({n, k}),
                                        upload(w2, bf16).reshape({n, k}), out);
  int misses = 0;
  for (std::int64_t i = 0; const double value : stream.download_as<double>(out)) {
    const Real gate = row_product(x, i / n, w1, i % n, k);
    const Real exact = gate / (1 + std::exp(-gate)) * row_product(x, i / n, w2, i % n, k);
    misses += is_near(value, exact, 0x1p-8) ? 0 : 1;
    ++i;
  }
  CHECK(misses == 0);
}

TEST_CASE_FIXTURE(OnDevice, "a linear attention carries its state from chunk to chunk") {
  constexpr std::int64_t length = 150;
  for (const std::int64_t width : {64, 24}) {
    CAPTURE(width);
    const Dims shape{2, length, width};
    const Tensor o = stream.empty(f32, shape);
    const Values q = signs(o.size(), 1);
    const Values k = signs(o.size(), 4);
    const Values v = signs(o.size(), 9);
    Kernel{"linear_attention", linear_attention}.launch(
        stream, Grid(2), upload(q, f16).reshape(shape), upload(k, f16).reshape(shape),
        upload(v, f16).reshape(shape), o, width);
    Values expected(o.size());
    for (std::int64_t row = 0; row < 2 * length; ++row) {
      for (std::int64_t key = row - (row % length); key <= row; ++key) {
        const Real score = row_product(q, row, k, key, width);
        for (std::int64_t i = 0; i < width; ++i) {
          expected[(row * width) + i] += score * v[(key * width) + i];
        }
      }
    }
    check(o, expected);
  }
}

} // namespace
} // namespace kiln::test

// Checks the lesson's matmul against a plain loop, on shapes that fill no tile.
#include "hopper_matmul.hpp"

#include "lesson.hpp"

#include <numeric>

using namespace kiln;

bool multiplies(const Stream& stream, StorageType dtype, std::int64_t m, std::int64_t n,
                std::int64_t k) {
  const std::vector<double> a = lesson::random_values(m * k, dtype);
  const std::vector<double> b = lesson::random_values(n * k, dtype);
  std::vector<double> expected(m * n);
  for (std::int64_t i = 0; i < m * n; ++i) {
    const double* row = &a[i / n * k];
    expected[i] = std::inner_product(row, row + k, &b[i % n * k], 0.0);
  }

  const Tensor c = stream.empty(dtype, {m, n});
  hopper::matmul(stream, ops::cast(stream, stream.upload(a, {m, k}), dtype),
                 ops::cast(stream, stream.upload(b, {n, k}), dtype), c);
  return lesson::expect(name_of(dtype), testing::all_close(stream, ops::cast(stream, c, f64),
                                                           stream.upload(expected, {m, n}),
                                                           {.relative = 0x1p-8, .absolute = 1e-4}));
}

bool passes(const Stream& stream) {
  if (!stream.device().target().has(Feature::Warpgroups)) {
    std::cout << "Skipped: this needs sm_90a\n";
    return true;
  }
  return multiplies(stream, bf16, 300, 264, 328) && multiplies(stream, f16, 1, 8, 8);
}

int main() { return lesson::run(passes); }

// Checks the lesson's matmul against a plain loop, on shapes that fill no tile.
#include "hopper_matmul.hpp"

#include "lesson.hpp"

using namespace kiln;

bool multiplies(const Stream& stream, StorageType dtype, std::int64_t m, std::int64_t n,
                std::int64_t k) {
  const std::vector<double> a = lesson::random_values(m * k, dtype);
  const std::vector<double> b = lesson::random_values(n * k, dtype);
  const Tensor c = stream.empty(dtype, {m, n});
  hopper::matmul(stream, stream.upload_as(a, dtype, {m, k}), stream.upload_as(b, dtype, {n, k}), c);
  return lesson::expect_close(stream, c, lesson::product(a, b, k),
                              {.relative = 0x1p-8, .absolute = 1e-4});
}

bool passes(const Stream& stream) {
  if (!stream.device().target().has(Feature::Warpgroups)) {
    std::cout << "Skipped: this needs sm_90a\n";
    return true;
  }
  return multiplies(stream, bf16, 300, 264, 328) && multiplies(stream, f16, 1, 8, 8);
}

int main() { return lesson::run(passes); }

// Checks the tile matmul against a plain loop, on shapes that fill no tile.
#include "tile_matmul.hpp"

#include "lesson.hpp"

using namespace kiln;

bool multiplies(const Stream& stream, StorageType dtype, std::int64_t m, std::int64_t n,
                std::int64_t k) {
  const std::vector<double> a = lesson::random_values(m * k, dtype);
  const std::vector<double> b = lesson::random_values(n * k, dtype);
  const Tensor c = stream.empty(dtype, {m, n});
  tile_matmul::matmul(stream, stream.upload_as(a, dtype, {m, k}),
                      stream.upload_as(b, dtype, {n, k}), c);
  return lesson::expect_close(stream, c, lesson::product(a, b, k),
                              {.relative = 0x1p-8, .absolute = 1e-4});
}

bool passes(const Stream& stream) {
  // The last one's rows are not aligned, so it runs without TMA and asynchronous copies.
  return multiplies(stream, bf16, 200, 264, 328) && multiplies(stream, bf16, 300, 8, 72) &&
         multiplies(stream, f16, 33, 17, 71);
}

int main() { return lesson::run(passes); }

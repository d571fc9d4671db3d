// Checks the tile attention against a plain loop, on lengths that fill no block.
#include "tile_attention.hpp"

#include "lesson.hpp"

using namespace kiln;

bool attends(const Stream& stream, StorageType dtype, const Dims& shape) {
  const std::int64_t rows = shape[0] * shape[1];
  const std::int64_t width = shape[2];
  const std::vector<double> q = lesson::random_values(rows * width, dtype);
  const std::vector<double> k = lesson::random_values(rows * width, dtype);
  const std::vector<double> v = lesson::random_values(rows * width, dtype);
  std::vector<double> expected(rows * width);
  for (std::int64_t query = 0; query < rows; ++query) {
    const std::span result(&expected[query * width], width);
    double total = 0;
    for (std::int64_t key = query - (query % shape[1]); key <= query; ++key) {
      const double score =
          std::inner_product(&q[query * width], &q[query * width] + width, &k[key * width], 0.0);
      const double weight = std::exp(score / std::sqrt(width));
      total += weight;
      for (std::int64_t i = 0; i < width; ++i) {
        result[i] += weight * v[(key * width) + i];
      }
    }
    std::ranges::for_each(result, [&](double& element) { element /= total; });
  }

  const Tensor o = stream.empty(dtype, shape);
  tile_attention::attention(stream, stream.upload_as(q, dtype, shape),
                            stream.upload_as(k, dtype, shape), stream.upload_as(v, dtype, shape),
                            o);
  // The weights and the result are each rounded to the dtype.
  return lesson::expect_close(stream, o, expected, {.relative = 0x1p-8, .absolute = 0x1p-8});
}

bool passes(const Stream& stream) {
  return attends(stream, bf16, {1, 400, 128}) && attends(stream, f16, {2, 131, 80});
}

int main() { return lesson::run(passes); }

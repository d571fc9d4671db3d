// Checks the tile softmax against a plain loop, on widths that fill no vector and no plane.
#include "tile_softmax.hpp"

#include "lesson.hpp"

#include <cmath>
#include <numeric>

using namespace kiln;

bool normalises(const Stream& stream, StorageType dtype, std::int64_t rows, std::int64_t width) {
  const std::vector<double> x = lesson::random_values(rows * width, dtype);
  std::vector<double> expected;
  for (auto row = x.begin(); row != x.end(); row += width) {
    const auto add_weight = [](double total, double value) { return total + std::exp(value); };
    const double total = std::accumulate(row, row + width, 0.0, add_weight);
    std::transform(row, row + width, std::back_inserter(expected),
                   [&](double value) { return std::exp(value) / total; });
  }

  const Tensor y = stream.empty(dtype, {rows, width});
  tile_softmax::softmax(stream, stream.upload_as(x, dtype, {rows, width}), y);
  return lesson::expect_close(stream, y, expected, {.relative = dtype == f32 ? 1e-5 : 0x1p-8});
}

bool passes(const Stream& stream) {
  return normalises(stream, bf16, 3, 4096) && normalises(stream, f32, 5, 197) &&
         normalises(stream, bf16, 2, 5000) && normalises(stream, f32, 4, 1);
}

int main() { return lesson::run(passes); }

// A matrix of 4-bit weights times an f16 vector: lanes, bits and planes.
#include "lesson.hpp"

using namespace kiln;

constexpr int weights_per_word = 8;
constexpr int words_per_group = 4;

Float unpack(Scope& s, Int word) {
  Int shifts = s.constant({0, 4, 8, 12, 16, 20, 24, 28}, u32);
  return cast((word >> shifts) & 15, f32) - 8;
}

void int4_matvec(Scope& s, In<Int> weights, In<Float> scales, In<Float> x, Out<Float> y) {
  Int row = s.absolute_pos() / s.plane_size();
  s.if_(row >= y.len(), [&] { s.return_(); });

  Int groups = scales.shape(1);
  Var total = s.constant(0, f32);
  for (Int group : s.range(s.unit_pos_in_plane(), groups, s.plane_size())) {
    Int words = weights.load(row * groups + group, CacheHint::Streaming);
    Var sum = s.constant(0, f32);
    for (int k = 0; k < words_per_group; ++k) {
      sum = dot(unpack(s, lane(words, k)), widen(x[group * words_per_group + k]), sum);
    }
    total += sum * widen(scales[row * groups + group]);
  }

  Float result = plane_sum(total);
  s.if_(s.plane_elect(), [&] { y[row] = cast(result, y.dtype()); });
}

bool passes(const Stream& stream) {
  constexpr std::int64_t rows = 21;
  constexpr std::int64_t groups = 40;
  constexpr std::int64_t words = groups * words_per_group;
  constexpr std::int64_t columns = words * weights_per_word;
  std::vector<std::uint32_t> packed(rows * words);
  std::ranges::generate(packed, std::independent_bits_engine<std::mt19937, 32, std::uint32_t>());
  const std::vector factors = lesson::random_values(rows * groups, f16);
  const std::vector inputs = lesson::random_values(columns, f16);

  std::vector<double> expected(rows);
  for (std::int64_t i = 0; i < rows * columns; ++i) {
    const std::int64_t word = i / weights_per_word;
    const double weight = ((packed[word] >> (i % weights_per_word * 4)) & 15) - 8.0;
    expected[i / columns] += weight * factors[word / words_per_group] * inputs[i % columns];
  }

  const Tensor weights = stream.upload(packed, {rows, words});
  const Tensor scales = stream.upload_as(factors, f16, {rows, groups});
  const Tensor x = stream.upload_as(inputs, f16, {columns});
  const Tensor y = stream.empty(f16, {rows});

  const Kernel kernel{"int4_matvec", int4_matvec};
  kernel.launch(stream, Grid::covering(rows * stream.device().target().plane_size),
                weights.vectorized(words_per_group), scales, x.vectorized(weights_per_word), y);

  const testing::Tolerance tolerance{.relative = 0x1p-11, .absolute = 1e-3};
  return lesson::expect("y", testing::all_close(stream, y, stream.upload(expected), tolerance));
}

int main() { return lesson::run(passes); }

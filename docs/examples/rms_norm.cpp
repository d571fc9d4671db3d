// Residual addition, RMSNorm and quantisation to fp8 in one kernel, with a cube for each row.
#include "lesson.hpp"

#include <cmath>

using namespace kiln;

constexpr double largest_e4m3 = 448;

struct Summary {
  Float squares;
  Float peak;
};

Summary combine(const Summary& a, const Summary& b) {
  return {a.squares + b.squares, max(a.peak, b.peak)};
}

void add_rms_norm(Scope& s, In<Float> x, Out<Float> residual, In<Float> weight, Float epsilon,
                  Out<Float> y, Out<Float> scales, int vectors_per_unit) {
  Int row = s.cube_pos();
  const auto column = [&](int k) { return s.unit_pos() + k * s.cube_dim().x; };

  std::vector<Float> weighted;
  Var squares = s.constant(0, f32);
  Var peak = s.constant(std::numeric_limits<float>::min(), f32);
  for (int k = 0; k < vectors_per_unit; ++k) {
    const Coords at{row, column(k)};
    Float sum = View(x).read_or(at, 0) + View(residual).read_or(at, 0);
    View(residual).write_if_inside(at, sum);
    weighted.push_back(widen(sum) * widen(View(weight).read_or(column(k), 0)));
    squares = dot(sum, sum, squares);
    peak = max(peak, lane_max(abs(weighted[k])));
  }

  const Summary whole = cube_reduce(Summary{squares, peak}, combine);
  Float step = whole.peak / largest_e4m3;
  for (int k = 0; k < vectors_per_unit; ++k) {
    View(y).write_if_inside({row, column(k)}, cast(weighted[k] / step, y.dtype()));
  }
  s.if_(s.unit_pos() == 0,
        [&] { scales[row] = step * rsqrt(whole.squares / cast(x.shape(1), f32) + epsilon); });
}

bool passes(const Stream& stream) {
  constexpr std::int64_t rows = 5;
  constexpr std::int64_t columns = 3000;
  constexpr float epsilon = 1e-5F;
  const std::vector inputs = lesson::random_values(rows * columns, bf16);
  const std::vector weights = lesson::random_values(columns, bf16);
  std::vector sums = lesson::random_values(rows * columns, bf16);

  const Tensor x = stream.upload_as(inputs, bf16, {rows, columns});
  const Tensor residual = stream.upload_as(sums, bf16, {rows, columns});
  const Tensor weight = stream.upload_as(weights, bf16, {columns});
  const Tensor y = stream.empty(e4m3, {rows, columns});
  const Tensor scales = stream.empty(f32, {rows});

  const Kernel kernel{"add_rms_norm", add_rms_norm};
  const int units = 128;
  const int lanes = widest_vector(x, residual, weight, y);
  const auto vectors_per_unit = static_cast<int>(((columns / lanes) + units - 1) / units);
  kernel.launch(stream, Grid(rows, units), x.vectorized(lanes), residual.vectorized(lanes),
                weight.vectorized(lanes), epsilon, y.vectorized(lanes), scales, vectors_per_unit);

  std::vector<double> expected_y;
  std::vector<double> expected_scales;
  for (std::int64_t start = 0; start < rows * columns; start += columns) {
    double squares = 0;
    double peak = 0;
    for (std::int64_t i = start; i < start + columns; ++i) {
      sums[i] = Scalar(sums[i] + inputs[i], bf16).as<double>();
      squares += sums[i] * sums[i];
      peak = std::max(peak, std::abs(sums[i] * weights[i - start]));
    }
    for (std::int64_t i = start; i < start + columns; ++i) {
      expected_y.push_back(sums[i] * weights[i - start] / peak * largest_e4m3);
    }
    expected_scales.push_back(peak / largest_e4m3 / std::sqrt((squares / columns) + epsilon));
  }

  const auto check = [&](std::string_view subject, const Tensor& actual,
                         const std::vector<double>& values, testing::Tolerance tolerance) {
    const Tensor expected = stream.upload(values, actual.shape());
    return lesson::expect(subject, testing::all_close(stream, actual, expected, tolerance));
  };
  // An e4m3 has three bits after the point, and its subnormals are 2^-9 apart.
  return check("residual", residual, sums, {}) &&
         check("scales", scales, expected_scales, {.relative = 1e-5}) &&
         check("y", y, expected_y, {.relative = 0x1p-4, .absolute = 0x1p-10});
}

int main() { return lesson::run(passes); }

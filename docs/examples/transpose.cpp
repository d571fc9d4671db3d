// A tiled transposition: views, shared memory, a barrier, and counting bank conflicts.
#include "lesson.hpp"

#include <numeric>

using namespace kiln;

constexpr int side = 32;

void transpose(Scope& s, In<Number> x, Out<Number> y, int padding) {
  Int top = s.cube_pos(Axis::Y) * side;
  Int left = s.cube_pos(Axis::X) * side;
  View from = View(x).tile({top, left}, {side, side});
  View to = View(y).tile({left, top}, {side, side});
  View staged = s.shared(x.dtype(), {side, side + padding}, {.name = "staged"});

  Int column = s.unit_pos(Axis::X);
  for (std::int64_t first = 0; first < side; first += s.cube_dim().y) {
    Int row = first + s.unit_pos(Axis::Y);
    staged[{row, column}] = from.read_or({row, column}, 0);
  }
  s.barrier();
  for (std::int64_t first = 0; first < side; first += s.cube_dim().y) {
    Int row = first + s.unit_pos(Axis::Y);
    to.write_if_inside({row, column}, staged[{column, row}]);
  }
}

Tensor transposed(const Stream& stream, const Tensor& x, int padding) {
  static const Kernel kernel{"transpose", transpose};
  const std::int64_t rows = x.shape()[0];
  const std::int64_t columns = x.shape()[1];
  Tensor y = stream.empty(x.dtype(), {columns, rows});
  const Dim3 tiles{(columns + side - 1) / side, (rows + side - 1) / side};
  kernel.launch(stream, Grid(tiles, {side, 8}), x, y, padding);
  return y;
}

std::int64_t bank_conflicts(int padding) {
  const Device sim = Device::open("sim", {.simulator = {.count_accesses = true}});
  transposed(sim.stream(), sim.stream().zeros(f32, {64, 64}), padding);
  std::int64_t total = 0;
  for (const AccessCounts& line : take_access_counts(sim)) {
    total += line.bank_conflicts;
  }
  std::cout << "padding " << padding << ": " << total << " bank conflicts\n";
  return total;
}

bool passes(const Stream& stream) {
  constexpr std::int64_t rows = 100;
  constexpr std::int64_t columns = 75;
  std::vector<float> input(rows * columns);
  std::iota(input.begin(), input.end(), 0.0F);
  std::vector<float> expected;
  for (std::int64_t column = 0; column < columns; ++column) {
    for (std::int64_t row = 0; row < rows; ++row) {
      expected.push_back(input[(row * columns) + column]);
    }
  }

  const Tensor y = transposed(stream, stream.upload(input, {rows, columns}), 1);
  const Tensor wanted = stream.upload(expected, {columns, rows});
  // Unpadded, each of 128 reads of a column wants 32 words of one bank.
  return lesson::expect("transposed", testing::all_close(stream, y, wanted)) &&
         bank_conflicts(0) == std::int64_t{128} * 31 && bank_conflicts(1) == 0;
}

int main() { return lesson::run(passes); }

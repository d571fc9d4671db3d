// A histogram: device loops and atomics. Each cube counts by itself, and then adds its counts.
#include "lesson.hpp"

using namespace kiln;

void histogram(Scope& s, In<Int> values, Out<Int> counts, int bins) {
  const std::int64_t units = s.cube_dim().x;
  Shared<Int> own = s.shared(counts.dtype(), bins, {.name = "own"});
  for (Int bin : s.range(s.unit_pos(), bins, units)) {
    own[bin] = 0;
  }
  s.barrier();

  for (Int i : s.range(s.absolute_pos(), values.len(), s.cube_count() * units)) {
    Int value = values[i];
    s.if_(value >= 0 && value < bins, [&] { atomic_add(own[value], 1); });
  }
  s.barrier();

  for (Int bin : s.range(s.unit_pos(), bins, units)) {
    atomic_add(counts[bin], own[bin]);
  }
}

bool passes(const Stream& stream) {
  constexpr int bins = 300;
  std::vector<int> values;
  std::vector<int> expected(bins);
  for (int i = 0; i < 30'000; ++i) {
    const int value = values.emplace_back((i * i % 401) - 50);
    if (value >= 0 && value < bins) {
      ++expected[value];
    }
  }

  const Tensor counts = stream.zeros(u32, {bins});
  const Kernel kernel{"histogram", histogram};
  kernel.launch(stream, Grid(32, 256), stream.upload(values), counts, bins);
  return lesson::expect("counts", testing::all_close(stream, counts, stream.upload(expected)));
}

int main() { return lesson::run(passes); }

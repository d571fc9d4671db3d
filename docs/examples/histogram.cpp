// Loops, shared memory, barriers and atomics: each cube counts by itself, then adds its counts.
#include <kiln/kiln.hpp>

#include <iostream>

using namespace kiln;

// `bins` is no handle, so it is a compile-time constant.
void histogram(Scope& s, In<Int> values, Out<Int> counts, int bins) {
  const std::int64_t units = s.cube_dim().x;
  Shared<Int> local = s.shared(counts.dtype(), bins, {.name = "local"});
  for (Int bin : s.range(s.unit_pos(), bins, units)) {
    local[bin] = 0;
  }
  s.barrier();

  for (Int i : s.range(s.absolute_pos(), values.len(), s.cube_count() * units)) {
    Int value = values[i];
    s.if_(value >= 0 && value < bins, [&] { atomic_add(local[value], 1); });
  }
  s.barrier();

  for (Int bin : s.range(s.unit_pos(), bins, units)) {
    atomic_add(counts[bin], local[bin]);
  }
}

int main() {
  constexpr int bins = 8;
  std::vector<int> squares(100'000);
  for (int i = 0; i < std::ssize(squares); ++i) {
    squares[i] = (i % bins) * (i % bins) % bins;
  }

  const Stream stream = Device::open().stream();
  const Tensor counts = stream.zeros(u32, {bins});
  const Kernel kernel{"histogram", histogram};
  kernel.launch(stream, Grid(32, 256), stream.upload(squares), counts, bins);

  int bin = 0;
  for (const unsigned count : stream.download<unsigned>(counts)) {
    if (count > 0) {
      std::cout << bin << ": " << count << '\n';
    }
    ++bin;
  }
}

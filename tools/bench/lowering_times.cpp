// Times a large kernel from its C++ function to its CUDA source, and prints the seconds for each
// instruction.
//
//   kiln_bench_lowering INSTRUCTIONS
#include "sampling.hpp"

#include <algorithm>

namespace {

using namespace kiln;
using namespace kiln::bench;

/// A loop that the host unrolls. Every step has its own constants, so the passes keep nearly all.
void unrolled(Scope& s, In<Float> x, Out<Float> y, int steps) {
  const Int i = s.absolute_pos();
  Var<Float> total(x[i]);
  for (int step = 1; step <= steps; ++step) {
    const Int at = i + step;
    s.if_(at < x.len(), [&] {
      const Float value = x[at] * (1.0 / step) + total;
      total = select(value > step, exp(-value), max(value, x[i]));
      y[at] = cast(total, y.dtype());
    });
  }
}

struct Lowering {
  double seconds;
  std::int64_t instructions;
};

Lowering lower(int steps) {
  const Device device = Device::open("dry");
  const Tensor x = device.stream().empty(f32, {1 << 20}).vectorized(4);
  const Tensor y = device.stream().empty(f16, {1 << 20}).vectorized(4);
  const Kernel kernel{"unrolled", unrolled};
  const double seconds = seconds_of([&] {
    require(!kernel.compile(device, Grid(1, 256), x, y, steps).cuda().empty(), "generating CUDA");
  });
  // The text has a line for each instruction and each block's end, and two for its header.
  const CompiledKernel compiled = device.kernels().back();
  return {seconds,
          std::ranges::count(compiled.ir(), '\n') - std::ranges::count(compiled.ir(), '}') - 2};
}

} // namespace

int main(int count, char** words) try {
  constexpr int rounds = 11;
  require(count == 2, "reading the number of instructions");
  const auto per_step = lower(2).instructions - lower(1).instructions;
  const auto steps = static_cast<int>(std::stoll(words[1]) / per_step);
  for (int round = 0; round < rounds; ++round) {
    const auto [seconds, instructions] = lower(steps);
    report("kiln", seconds / static_cast<double>(instructions));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

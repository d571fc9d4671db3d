// Pinning a kernel: a regression test of its code, its registers and its results, with no GPU.
// After a change that you meant, run it with KILN_UPDATE_PINNED=1 and commit the new pinning.kir.
#include "lesson.hpp"

using namespace kiln;
using lesson::expect;

void axpy(Scope& s, Float a, In<Float> x, Out<Float> y) {
  Int i = s.absolute_pos();
  s.if_(i < y.len(), [&] { y[i] += a * x[i]; });
}

bool passes(const Stream& stream) {
  const Kernel kernel{"axpy", axpy, {.parameter_names = {"a", "x", "y"}}};

  const Device dry = Device::open("dry:sm_90a");
  const Tensor input = dry.stream().empty(f32, {1024}).vectorized(4);
  const Tensor output = dry.stream().empty(f32, {1024}).vectorized(4);
  const CompiledKernel compiled = kernel.compile(dry, Grid::covering(256), 2.0F, input, output);
  bool passed = expect("IR", testing::ir_matches(compiled, "pinning.kir"));
  passed &= expect("budget", testing::fits(compiled, {.registers = 32, .spill_bytes = 0}));

  const std::vector values = lesson::random_values(1000, f32);
  std::vector expected = values;
  for (double& value : expected) {
    value *= 2.5;
  }
  const Tensor x = stream.upload_as(values, f32, {1000});
  const Tensor y = stream.upload_as(values, f32, {1000});
  kernel.launch(stream, Grid::covering(250), 1.5F, x.vectorized(4), y.vectorized(4));
  passed &= expect("y", testing::all_close(stream, y, stream.upload(expected), {.relative = 1e-6}));
  return passed;
}

int main() { return lesson::run(passes); }

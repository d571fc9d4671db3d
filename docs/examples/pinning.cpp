// Pinning a kernel: a regression test of its code, its registers and its results, with no GPU.
// After a change that you meant, run it with KILN_UPDATE_PINNED=1 and commit the new pinning.kir.
#include <kiln/kiln.hpp>
#include <kiln/testing.hpp>

#include <iostream>

using namespace kiln;

void axpy(Scope& s, Float a, In<Float> x, Out<Float> y) {
  Int i = s.absolute_pos();
  s.if_(i < y.len(), [&] { y[i] += a * x[i]; });
}

// With a test framework, this is CHECK or EXPECT_TRUE.
bool expect(const testing::Verdict& verdict) {
  std::cout << verdict << '\n';
  return static_cast<bool>(verdict);
}

int main() {
  const Kernel kernel{"axpy", axpy, {.parameter_names = {"a", "x", "y"}}};

  // The dry device names an architecture, so the text is the same on every machine.
  const Device dry = Device::open("dry:sm_90a");
  const Tensor input = dry.stream().empty(f32, {1024}).vectorized(4);
  const Tensor output = dry.stream().empty(f32, {1024}).vectorized(4);
  const CompiledKernel compiled = kernel.compile(dry, Grid::covering(256), 2.0F, input, output);
  bool passed = expect(testing::ir_matches(compiled, "pinning.kir"));
  passed &= expect(testing::fits(compiled, {.registers = 32, .spill_bytes = 0}));

  const Stream stream = Device::open("sim").stream();
  const Tensor x = stream.upload(std::vector{1.0F, 2.0F, 3.0F});
  const Tensor y = stream.upload(std::vector{10.0F, 20.0F, 30.0F});
  kernel.launch(stream, Grid::covering(3), 0.1F, x, y);
  const Tensor expected = stream.upload(std::vector{10.1, 20.2, 30.3});
  passed &= expect(testing::all_close(stream, y, expected, {.relative = 1e-6}));
  return passed ? 0 : 1;
}

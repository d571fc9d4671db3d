// A first kernel: GELU of each element, for any float dtype and vector size.
#include <kiln/kiln.hpp>
#include <kiln/testing.hpp>

#include <cmath>
#include <iostream>

using namespace kiln;

Float gelu(Float x) { return 0.5 * x * erfc(-x / std::numbers::sqrt2); }

void gelu_kernel(Scope& s, In<Float> x, Out<Float> y) {
  Int i = s.absolute_pos();
  s.if_(i < x.len(), [&] { y[i] = cast(gelu(widen(x[i])), y.dtype()); });
}

int main() try {
  std::vector<float> input;
  std::vector<double> expected;
  for (int i = -5000; i < 5000; ++i) {
    const double value = input.emplace_back(static_cast<float>(i) / 1000);
    expected.push_back(0.5 * value * std::erfc(-value / std::numbers::sqrt2));
  }

  const Stream stream = Device::open().stream();
  const Tensor x = stream.upload(input);
  const Tensor y = stream.empty_like(x);
  const Kernel kernel{"gelu", gelu_kernel};
  kernel.launch(stream, Grid::covering(x.size() / 4), x.vectorized(4), y.vectorized(4));

  const auto verdict = testing::all_close(stream, y, stream.upload(expected), {.absolute = 2e-6});
  std::cout << "gelu on " << stream.device().name() << ": " << verdict << '\n';
  return verdict ? 0 : 1;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

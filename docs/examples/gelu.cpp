// A first kernel: GELU of each element, for any float dtype and vector size, and then a sum.
#include <kiln/kiln.hpp>

#include <iostream>

using namespace kiln;

Float gelu(Float x) { return 0.5 * x * (1 + erf(x / std::numbers::sqrt2)); }

void gelu_kernel(Scope& s, In<Float> x, Out<Float> y) {
  Int i = s.absolute_pos();
  s.if_(i < x.len(), [&] { y[i] = cast(gelu(widen(x[i])), y.dtype()); });
}

int main() {
  Device device = Device::open();
  Stream stream = device.stream();
  Tensor x = stream.upload(std::vector<float>(1 << 20, 1.0f));
  Tensor y = stream.empty_like(x);
  const Kernel kernel{"gelu", gelu_kernel};
  kernel.launch(stream, Grid::covering(x.size() / 4), x.vectorized(4), y.vectorized(4));
  std::vector<float> total = stream.download<float>(ops::sum(stream, y));
  std::cout << total[0] << '\n';
}

// A shared library that hands its kernels to the command:
//
//   kiln --load libregistering.so dump mykernel f16:4096 --vector 8 --emit cuda
#include <kiln/kiln.hpp>

using namespace kiln;

void squared_relu(Scope& s, In<Float> x, Out<Float> y) {
  Int i = s.absolute_pos();
  s.if_(i < x.len(), [&] {
    Float positive = maximum(x[i], 0);
    y[i] = positive * positive;
  });
}

std::vector<Tensor> launch(const Stream& stream, std::span<const Tensor> operands, int lanes) {
  static const Kernel kernel{"squared_relu", squared_relu};
  const Tensor& x = operands[0];
  const Tensor y = stream.empty_like(x);
  kernel.launch(stream, Grid::covering(x.size() / lanes), x.vectorized(lanes), y.vectorized(lanes));
  return {y};
}

const ops::Registration registration{"mykernel", "max(x, 0) squared", 1, launch};

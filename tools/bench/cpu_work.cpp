// Kiln's side of cpu_rows.py, written as a user would write it.
#include <kiln/kiln.hpp>

#include <iostream>
#include <numbers>

namespace {

using namespace kiln;

Float gelu(Float x) { return 0.5 * x * (1 + erf(x / std::numbers::sqrt2)); }

void gelu_kernel(Scope& s, In<Float> x, Out<Float> y) {
  Int i = s.absolute_pos();
  s.if_(i < x.len(), [&] { y[i] = cast(gelu(widen(x[i])), y.dtype()); });
}

constexpr int side = 32;

void transpose_kernel(Scope& s, In<Number> x, Out<Number> y) {
  Int top = s.cube_pos(Axis::Y) * side;
  Int left = s.cube_pos(Axis::X) * side;
  View from = View(x).tile({top, left}, {side, side});
  View to = View(y).tile({left, top}, {side, side});
  View staged = s.shared(x.dtype(), {side, side + 1});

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

/// The two kernels write to `b`. The library's operations allocate their results, as NumPy's do.
Tensor run(const Stream& stream, std::string_view name, const Tensor& a, const Tensor& b) {
  if (name == "gelu") {
    static const Kernel kernel{"gelu", gelu_kernel};
    kernel.launch(stream, Grid::covering(a.size() / 4), a.vectorized(4), b.vectorized(4));
    return b;
  }
  if (name == "transpose") {
    static const Kernel kernel{"transpose", transpose_kernel};
    kernel.launch(stream, Grid({a.shape()[1] / side, a.shape()[0] / side}, {side, 8}), a, b);
    return b;
  }
  if (name == "softmax") {
    return ops::softmax(stream, a);
  }
  if (name == "distance") {
    return ops::reduce(stream, ReduceOp::Sum,
                       FusedArgs{.inputs = {a, b}, .read = [](const Float& x, const Float& y) {
                                   return (x - y) * (x - y);
                                 }});
  }
  if (name == "matmul") {
    return ops::matmul(stream, a, b);
  }
  if (name == "matvec") {
    return ops::matmul(stream, a, b.view({b.shape()[1]}, {1}));
  }
  return name == "sum" ? ops::sum(stream, a)
                       : ops::reduce(stream, ReduceOp::Sum, a, {.axes = {name == "sum0" ? 0 : 1}});
}

} // namespace

/// Runs a workload on two f32 matrices of one shape, and copies its result to `copy` unless that is
/// null. Gives whether it could.
extern "C" [[gnu::visibility("default")]] bool kiln_bench_cpu(const char* name, float* a, float* b,
                                                              std::int64_t rows,
                                                              std::int64_t columns,
                                                              float* copy) try {
  static const Stream stream = Device::open("cpu").stream();
  const Tensor result =
      run(stream, name, stream.wrap(a, f32, {rows, columns}), stream.wrap(b, f32, {rows, columns}));
  stream.synchronize();
  if (copy != nullptr) {
    stream.download(result, std::as_writable_bytes(std::span(copy, result.size())));
  }
  return true;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return false;
}

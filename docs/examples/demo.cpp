// Follows one kernel through every stage: IR, CUDA, NVRTC, and a run on the best device present.
#include <kiln/kiln.hpp>

#include <iostream>

using namespace kiln;

void axpy(Scope& s, Float a, In<Float> x, Out<Float> y) {
  Int i = s.absolute_pos(Axis::X);
  s.if_(i < x.len(), [&] { y[i] += a * x[i]; });
}

int main() try {
  const Device device = Device::open();
  const Stream stream = device.stream();
  const Tensor x = stream.upload(std::vector<float>{1, 2, 3, 4, 5, 6, 7, 8}).vectorized(4);
  const Tensor y = stream.upload(std::vector<float>(8, 10)).vectorized(4);
  const Grid grid = Grid::covering(x.size() / 4);

  const Kernel kernel{"axpy", axpy, {.parameter_names = {"a", "x", "y"}}};
  // Without a GPU, the dry device shows what one would get.
  const Stream gpu = device.target().is_cpu() ? Device::open("dry").stream() : stream;
  const Tensor like = gpu.empty(f32, {8}).vectorized(4);
  const CompiledKernel compiled =
      kernel.compile(gpu.device(), grid, 2.0f, like, gpu.empty_like(like).vectorized(4));
  std::cout << "== The IR that the C++ function expands to\n" << compiled.ir();
  std::cout << "\n== The CUDA that it is lowered to\n" << compiled.cuda();

  const KernelStats stats = compiled.stats();
  std::cout << "\n== NVRTC, for " << gpu.device().target().name() << '\n'
            << compiled.cubin().size() << " bytes of cubin, " << stats.registers << " registers, "
            << (stats.origin == Origin::Disk ? "from the disk cache" : "compiled now") << '\n';

  kernel.launch(stream, grid, 2.0f, x, y);
  std::cout << "\n== y += 2 * x, on " << device.name() << " (" << device.description() << ")\ny =";
  for (const float value : stream.download<float>(y)) {
    std::cout << ' ' << value;
  }
  std::cout << '\n';
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

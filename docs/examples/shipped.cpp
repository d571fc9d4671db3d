// Runs the kernel that python/shipping.py saved, with neither Python nor NVRTC.
//
// Usage: shipped FOLDER [DEVICE]
#include <kiln/runtime/device.hpp>
#include <kiln/runtime/ir_kernel.hpp>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <span>
#include <sstream>

namespace {

using namespace kiln;

std::string text_of(const std::string& path) {
  const std::ifstream file(path);
  if (!file) {
    throw Error(ErrorKind::Io, "cannot read " + path + "; run shipping.py first");
  }
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

/// Prints the rows (3, 4) and (5, 12) at a length of 65, and gives whether they are right.
bool run(const std::string& folder, const std::string& name) {
  const std::string kir = folder + "/normalize.kir";
  const IrKernel normalize = IrKernel::parse(text_of(kir), kir);
  // A bundle has code only for GPUs, so the cpu compiles the text.
  const Device device = Device::open(name, {.bundles = std::vector{folder + "/normalize.kbundle"},
                                            .strict_bundles = name != "cpu"});
  const Stream stream = device.stream();
  const Tensor x = stream.upload(std::vector<float>{3, 4, 5, 12}, {2, 2});
  const Tensor y = stream.empty(f32, x.shape());
  normalize.launch(stream, /*cubes=*/2, {x, y, 65.0F});

  const std::vector<float> results = stream.download<float>(y);
  std::cout << "on " << device.name() << ':';
  for (const float result : results) {
    std::cout << ' ' << result;
  }
  std::cout << '\n';
  return std::ranges::equal(results, std::vector<float>{39, 52, 25, 60},
                            [](float a, float b) { return std::abs(a - b) < 1e-4F; });
}

} // namespace

int main(int count, char** given) {
  const std::span words(given, count);
  if (count < 2 || count > 3) {
    std::cerr << "Usage: shipped FOLDER [DEVICE]\n";
    return 2;
  }
  try {
    return run(words[1], count > 2 ? words[2] : "cuda") ? 0 : 1;
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

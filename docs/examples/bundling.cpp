// Builds a bundle with no GPU, and runs from it at a size that it has never seen.
#include "lesson.hpp"

#include <kiln/runtime/bundle.hpp>

#include <filesystem>
#include <random>

using namespace kiln;

Tensor workload(const Stream& stream, const Tensor& x) { return ops::gelu(stream, x); }

void build(const std::vector<std::string>& architectures, const std::string& path) {
  const BundleBuilder builder;
  for (const std::string& architecture : architectures) {
    const Stream stream = builder.device(architecture).stream();
    workload(stream, stream.empty(f32, {4096, 1024}));
  }
  builder.save(path);
}

bool serves(const std::string& name, const std::string& path) {
  const Device device = Device::open(name, {.bundles = std::vector{path}, .strict_bundles = true});
  const Stream stream = device.stream();
  const Tensor y = workload(stream, stream.upload(std::vector<float>{0, 10, 20}));
  return lesson::expect("gelu",
                        testing::all_close(stream, y, stream.upload(std::vector{0, 10, 20})));
}

bool passes(const Stream& stream) {
  const std::string path = std::filesystem::temp_directory_path() /
                           (std::to_string(std::random_device{}()) + ".kbundle");
  // Bundles are for GPUs, so without one the simulator stands in.
  const Device gpu = stream.device().target().is_cpu() ? Device::open("sim") : stream.device();
  build({gpu.target().name()}, path);
  const bool is_right = serves(gpu.name(), path);
  std::filesystem::remove(path);
  return is_right;
}

int main() { return lesson::run(passes); }

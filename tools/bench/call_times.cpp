// Times what a repeated call of each family costs the host, from C++ and from C. On a GPU, the peer
// is the driver's launch of the very same kernels, and on `dry` it is a plain Kernel's launch.
//
//   kiln_bench_calls cuda|dry
#include "driver.hpp"

#include <kiln/dlpack.hpp>
#include <kiln/kiln.h>

namespace {

using namespace kiln;
using namespace kiln::bench;

/// One call into a given output. From C, it is the operation of that name.
struct Workload {
  std::string name;
  std::function<void()> call;
  std::vector<Tensor> operands{};
  std::optional<Tensor> output{};
  std::vector<KilnOption> options{};
};

KilnOption named(const char* name, const char* text) {
  return {name, nullptr, text, nullptr, 0, 0};
}

std::vector<Workload> workloads(const Stream& s) {
  const Tensor x = s.zeros(f16, {256, 256});
  const Tensor other = s.zeros(f16, {256, 256});
  const Tensor y = s.empty_like(x);
  const Tensor row = s.zeros(f16, {256});
  const Tensor shift = s.zeros(f16, {256});
  const Tensor longer = s.zeros(f16, {1 << 20});
  const Tensor total = s.empty(f16, {});
  const Tensor image = s.zeros(f16, {1, 16, 16, 64});
  const Tensor filter = s.zeros(f16, {64, 3, 3, 64});
  const Tensor filtered = s.empty_like(image);
  const ops::ConvOptions window{.padding = {1}, .layout = ops::ConvLayout::ChannelsLast};
  const Elementwise kept = trace(
      [](const Float& v) {
        std::vector<Float> steps{v};
        while (steps.size() <= 100) {
          steps.push_back((steps.back() * v) + 1);
        }
        return steps.back();
      },
      {f16});
  return {{"gelu", [=] { ops::gelu(s, x, y); }, {x}, y},
          {"sum", [=] { ops::sum(s, longer, total); }, {longer}, total},
          {"var", [=] { ops::var(s, x, row, {.axes = {1}}); }, {x}, row, {named("axis", "1")}},
          {"layer_norm", [=] { ops::layer_norm(s, x, row, shift, y); }, {x, row, shift}, y},
          {"cumsum", [=] { ops::cumsum(s, x, y, {.axis = 1}); }, {x}, y, {named("axis", "1")}},
          {"matmul", [=] { ops::matmul(s, x, other, y); }, {x, other}, y},
          {"conv",
           [=] { ops::conv(s, image, filter, filtered, window); },
           {image, filter},
           filtered,
           {named("padding", "1"), named("layout", "nhwc")}},
          {"traced_map", [=] { ops::map(s, kept, {x}, {y}); }}};
}

/// The tensor must outlive it.
DLTensor borrowed(const Tensor& tensor) {
  return {reinterpret_cast<void*>(tensor.address()), // NOLINT(performance-no-int-to-ptr)
          {kDLCUDA, 0},
          tensor.rank(),
          to_dlpack(tensor.dtype()),
          const_cast<std::int64_t*>(tensor.shape().begin()),
          const_cast<std::int64_t*>(tensor.strides().begin()),
          0};
}

std::function<void()> from_c(const KilnStream* stream, const Workload& workload,
                             const Tensor& output) {
  std::vector<DLTensor> operands;
  std::ranges::transform(workload.operands, std::back_inserter(operands), borrowed);
  KilnRunOptions options{};
  options.size = sizeof options;
  options.named = workload.options.data();
  options.named_count = workload.options.size();
  return [=, name = workload.name.c_str(), out = borrowed(output)] {
    if (kiln_run(stream, name, operands.data(), operands.size(), &out, 1, &options) != KILN_OK) {
      throw std::runtime_error(kiln_last_error());
    }
  };
}

/// Launches the kernels of a call with the parameters that a capture of it shows.
std::function<void()> bare(CUstream stream, const std::function<void()>& call) {
  CUgraph graph = nullptr;
  driver<PFN_cuStreamBeginCapture_v10010>("cuStreamBeginCapture_v2")(
      stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  call();
  driver<PFN_cuStreamEndCapture_v10000>("cuStreamEndCapture")(stream, &graph);
  std::array<CUgraphNode, 8> nodes{};
  std::size_t count = nodes.size();
  driver<PFN_cuGraphGetNodes_v10000>("cuGraphGetNodes")(graph, nodes.data(), &count);
  std::vector<CUDA_KERNEL_NODE_PARAMS> kernels(count);
  for (std::size_t i = 0; i < count; ++i) {
    require(driver<PFN_cuGraphKernelNodeGetParams_v12000>("cuGraphKernelNodeGetParams_v2")(
                nodes.at(i), &kernels[i]) == CUDA_SUCCESS,
            "reading a captured launch");
  }
  return [=, launch = driver<PFN_cuLaunchKernel_v4000>("cuLaunchKernel")] {
    for (const CUDA_KERNEL_NODE_PARAMS& k : kernels) {
      if (launch(k.func, k.gridDimX, k.gridDimY, k.gridDimZ, k.blockDimX, k.blockDimY, k.blockDimZ,
                 k.sharedMemBytes, stream, k.kernelParams, nullptr) != CUDA_SUCCESS) {
        throw std::runtime_error("cuLaunchKernel failed");
      }
    }
  };
}

void time_calls(const std::string& device_name) {
  constexpr int rounds = 51;
  constexpr int burst = 100; // Few enough that the driver's queue never fills.
  const Stream stream = Device::open(device_name).stream();
  KilnDevice* c_device = nullptr;
  KilnStream* c_stream = nullptr;
  require(kiln_device_open(device_name.c_str(), nullptr, &c_device) == KILN_OK &&
              kiln_stream_wrap(c_device, stream.native_handle(), &c_stream) == KILN_OK,
          "opening the device from C");

  const std::vector<Workload> all = workloads(stream);
  std::vector<std::pair<std::string, std::function<void()>>> sides;
  for (const Workload& workload : all) {
    workload.call();
    sides.emplace_back(workload.name + "/C++", workload.call);
    if (workload.output) {
      sides.emplace_back(workload.name + "/C", from_c(c_stream, workload, *workload.output));
    }
    if (stream.native_handle() != nullptr) {
      use_primary_context();
      sides.emplace_back(workload.name + "/bare",
                         bare(static_cast<CUstream>(stream.native_handle()), workload.call));
    }
  }
  const Kernel kernel{"gelu", gelu_kernel};
  const Tensor x = stream.zeros(f32, {1024});
  const Tensor y = stream.empty_like(x);
  sides.emplace_back("Kernel::launch", [&] {
    kernel.launch(stream, Grid::covering(x.size() / 4), x.vectorized(4), y.vectorized(4));
  });

  for (int round = 0; round < rounds; ++round) {
    for (const auto& [name, call] : sides) {
      const double seconds = seconds_of([&, &once = call] {
        for (int i = 0; i < burst; ++i) {
          once();
        }
      });
      stream.synchronize();
      report(name, seconds / burst);
    }
  }
  kiln_stream_release(c_stream);
  kiln_device_release(c_device);
}

} // namespace

int main(int count, char** words) try {
  time_calls(std::vector<std::string>(words + 1, words + count).at(0));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

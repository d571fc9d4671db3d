// Times what Kiln costs the host, beside the bare driver and NVRTC.
//
//   kiln_bench_host launch | cold FOLDER | first FOLDER | simulate
#include "driver.hpp"
#include "sampling.hpp"

#include <nvrtc.h>

#include <algorithm>

namespace {

using namespace kiln;
using namespace kiln::bench;

constexpr int elements = 1024;
constexpr int lanes = 4;

/// A device with a gelu's tensors on it.
struct Workload {
  Stream stream;
  Tensor x = stream.upload(std::vector<float>(elements, 1));
  Tensor y = stream.zeros(f32, {elements});

  void launch(const Kernel<decltype(gelu_kernel)>& kernel) const {
    kernel.launch(stream, Grid::covering(elements / lanes), x.vectorized(lanes),
                  y.vectorized(lanes));
  }
  void check() const {
    require(std::abs(stream.download<float>(y).back() - exact_gelu(1)) < 1e-6,
            "the check of gelu(1)");
  }
  [[nodiscard]] CompiledKernel compiled() const { return stream.device().kernels().back(); }
};

void time_launches() {
  constexpr int rounds = 201;
  constexpr int burst = 200; // Few enough that the driver's queue never fills.
  const Workload work{Device::open("cuda:0").stream()};
  const Kernel kernel{"gelu", gelu_kernel};
  work.launch(kernel);
  work.check();

  CUcontext context = use_primary_context();
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  const auto set_context = driver<PFN_cuCtxSetCurrent_v4000>("cuCtxSetCurrent");
  const auto launch = driver<PFN_cuLaunchKernel_v4000>("cuLaunchKernel");
  driver<PFN_cuModuleLoadData_v2000>("cuModuleLoadData")(&module, work.compiled().cubin().data());
  driver<PFN_cuModuleGetFunction_v2000>("cuModuleGetFunction")(&function, module, "kiln_gelu");

  std::uintptr_t x = work.x.address();
  std::uintptr_t y = work.y.address();
  std::array lengths{elements / lanes, elements / lanes};
  std::array<std::uint64_t, 2> fault_channel{}; // Nothing faults, so it is never read.
  std::array<void*, 4> parameters{&x, &y, &lengths, &fault_channel};
  auto* const stream = static_cast<CUstream>(work.stream.native_handle());
  const auto time_burst = [&](std::string_view name, CUcontext current, const auto& one) {
    set_context(current);
    const double seconds = seconds_of([&] {
      for (int i = 0; i < burst; ++i) {
        one();
      }
    });
    work.stream.synchronize();
    report(name, seconds / burst);
  };
  CUresult result = CUDA_SUCCESS;
  for (int round = 0; round < rounds; ++round) {
    time_burst("driver", context, [&] {
      result = launch(function, 1, 1, 1, Grid::default_units, 1, 1, 0, stream, parameters.data(),
                      nullptr);
    });
    time_burst("kiln", context, [&] { work.launch(kernel); });
    time_burst("kiln_no_context", nullptr, [&] { work.launch(kernel); });
  }
  require(result == CUDA_SUCCESS, "cuLaunchKernel");
}

/// From source to cubin, with the options that Kiln uses.
void compile_bare(const std::string& source, const Target& target) {
  const std::string architecture = "--gpu-architecture=" + target.name();
  const std::array options{architecture.c_str(), "-minimal", "--no-cache",
                           "--modify-stack-limit=false"};
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  require(nvrtcCompileProgram(program, options.size(), options.data()) == NVRTC_SUCCESS, "NVRTC");
  std::size_t size = 0;
  nvrtcGetCUBINSize(program, &size);
  std::string cubin(size, '\0');
  nvrtcGetCUBIN(program, cubin.data());
  nvrtcDestroyProgram(&program);
}

/// From a new Kernel to its launch being queued.
double time_first_launch(const Workload& work, const std::string& name) {
  const double seconds = seconds_of([&] { work.launch({name, gelu_kernel}); });
  work.check();
  return seconds;
}

void time_cold_kernels(const std::string& cache) {
  constexpr int rounds = 21;
  const Workload work{Device::open("cuda", {.cache_dir = cache}).stream()};
  time_first_launch(work, "warm_up");
  for (int round = 0; round < rounds; ++round) {
    report("kiln", time_first_launch(work, "gelu" + std::to_string(round)));
    const CompiledKernel compiled = work.compiled();
    require(compiled.stats().origin == Origin::Compiled, "missing the cache");
    report("nvrtc",
           seconds_of([&] { compile_bare(compiled.cuda(), work.stream.device().target()); }));
  }
}

void time_first_kernel(const std::string& cache) {
  const Workload work{Device::open("cuda", {.cache_dir = cache}).stream()};
  const double seconds = time_first_launch(work, "gelu");
  report(work.compiled().stats().origin == Origin::Disk ? "disk" : "compiled", seconds);
}

void time_simulator() {
  constexpr int rounds = 5;
  std::vector<float> values(1 << 24);
  double wanted = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    wanted += values[i] = static_cast<float>(1 + (i % 1000));
  }
  const Stream stream = Device::open("sim").stream();
  const Tensor x = stream.upload(values);
  for (int round = 0; round < rounds; ++round) {
    double total = 0;
    report("sim", seconds_of([&] { total = stream.download<float>(ops::sum(stream, x))[0]; }));
    require(std::abs((total / wanted) - 1) < 1e-6, "the check of the sum");
  }
}

} // namespace

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  const std::string& mode = arguments.at(0);
  if (mode == "launch") {
    time_launches();
  } else if (mode == "cold") {
    time_cold_kernels(arguments.at(1));
  } else if (mode == "first") {
    time_first_kernel(arguments.at(1));
  } else {
    time_simulator();
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

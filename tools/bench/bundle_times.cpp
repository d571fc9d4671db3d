// Times the loading of 100 kernels from a bundle: the library's, or small ones. It does not link
// NVRTC.
//
//   kiln_bench_bundle build|load FILE library|small
#include "sampling.hpp"

#include <kiln/runtime/bundle.hpp>

#include <fstream>
#include <set>

namespace {

using namespace kiln;
using namespace kiln::bench;

constexpr std::int64_t rows = 96;
constexpr std::int64_t columns = 1024;
constexpr std::size_t wanted_kernels = 100;

/// An operation's result, and what each element must be if the input is all ones.
struct Outcome {
  Tensor result;
  double expected;
};

/// Ten reductions over either axis, and five other operations: 25 kernels.
void call_each(const Stream& stream, const Tensor& x, std::vector<Outcome>& outcomes) {
  using enum ReduceOp;
  for (const int axis : {0, 1}) {
    const auto length = static_cast<double>(x.shape()[axis]);
    for (const auto& [op, expected] :
         std::initializer_list<std::pair<ReduceOp, double>>{{Sum, length},
                                                            {Prod, 1},
                                                            {Mean, 1},
                                                            {Min, 1},
                                                            {Max, 1},
                                                            {MaxAbs, 1},
                                                            {ArgMax, 0},
                                                            {Any, 1},
                                                            {Var, 0},
                                                            {LogSumExp, 1 + std::log(length)}}) {
      outcomes.push_back({ops::reduce(stream, op, x, {.axes = {axis}}), expected});
    }
  }
  outcomes.push_back({ops::softmax(stream, x), 1.0 / columns});
  outcomes.push_back({ops::rms_norm(stream, x, {}), 1});
  outcomes.push_back({ops::cumsum(stream, x, {.axis = 1}).slice(1, columns - 1, columns), columns});
  outcomes.push_back({ops::gelu(stream, x), exact_gelu(1)});
  outcomes.push_back({ops::transpose(stream, x), 1});
}

std::vector<Tensor> inputs_on(const Stream& stream) {
  std::vector<Tensor> inputs;
  for (const StorageType dtype : std::initializer_list<StorageType>{f16, bf16, f32, f64}) {
    inputs.push_back(
        stream.upload_as(std::vector<float>(rows * columns, 1), dtype, {rows, columns}));
  }
  return inputs;
}

using Workload = std::vector<Outcome> (*)(const Stream&, const std::vector<Tensor>& inputs);

std::vector<Outcome> library_workload(const Stream& stream, const std::vector<Tensor>& inputs) {
  std::vector<Outcome> outcomes;
  for (const Tensor& x : inputs) {
    call_each(stream, x, outcomes);
  }
  return outcomes;
}

/// A checked gelu under 25 names, for each dtype.
std::vector<Outcome> small_workload(const Stream& stream, const std::vector<Tensor>& inputs) {
  std::vector<Outcome> outcomes;
  for (std::size_t i = 0; i < wanted_kernels; ++i) {
    const Tensor& x = inputs[i % inputs.size()];
    const Tensor y = stream.empty_like(x);
    const int lanes = widest_vector(x);
    const Kernel kernel{"gelu" + std::to_string(i / inputs.size()), gelu_kernel};
    kernel.launch(stream, Grid::covering(x.size() / lanes), x.vectorized(lanes),
                  y.vectorized(lanes));
    outcomes.push_back({y, exact_gelu(1)});
  }
  return outcomes;
}

void build(const std::string& path, Workload workload) {
  const BundleBuilder builder;
  const Stream stream = builder.device("sm_90a").stream();
  workload(stream, inputs_on(stream));
  builder.save(path);
}

bool has_loaded_nvrtc() {
  std::ifstream maps("/proc/self/maps");
  return std::string(std::istreambuf_iterator(maps), {}).find("libnvrtc") != std::string::npos;
}

void time_loading(const std::string& path, Workload workload) {
  Stream stream = Device::open("cuda").stream();
  inputs_on(stream); // Starts the driver.
  const double opening = seconds_of([&] {
    stream = Device::open("cuda", {.bundles = std::vector{path}, .strict_bundles = true}).stream();
  });
  const std::vector<Tensor> inputs = inputs_on(stream);
  std::vector<Outcome> outcomes;
  const double loading = seconds_of([&] {
    outcomes = workload(stream, inputs);
    stream.synchronize();
  });

  std::set<std::string> keys;
  for (const CompiledKernel& kernel : stream.device().kernels()) {
    keys.insert(kernel.stats().key);
  }
  require(keys.size() == wanted_kernels && !has_loaded_nvrtc(),
          "loading 100 kernels without NVRTC");
  for (const auto& [result, expected] : outcomes) {
    for (const double value : stream.download_as<double>(result)) {
      require(std::abs(value - expected) <= expected / 128, "the check of a result");
    }
  }
  report("open", opening);
  report("total", opening + loading);
}

} // namespace

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  (arguments.at(0) == "build" ? build : time_loading)(
      arguments.at(1), arguments.at(2) == "small" ? small_workload : library_workload);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

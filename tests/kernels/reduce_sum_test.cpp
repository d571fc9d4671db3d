// ReduceSum's results, on any device.
#include "tests/support/fixtures.hpp"

#include <kiln/kernels/reduce_sum.hpp>

#include <cmath>
#include <sstream>

namespace kiln::test {
namespace {

// A refusal could not give these back.
static_assert(!BatchInput<std::vector<float>, ReduceSumInput>);

TEST_CASE_FIXTURE(OnDevice, "ReduceSum adds in f64, and counts") {
  const ReduceSum kernel(device);
  const ReduceSumOutput output = kernel.execute({.values = {16777216, 1, 1, 0.5}}).get();
  CHECK(output.sum == 16777218.5);
  CHECK(output.count == 4);
  CHECK(kernel.execute({}).get().sum == 0);
  CHECK(kernel.execute({{0x1p127F, 0x1p127F, 0x1p127F}}).get().sum == 0x3p127);
  for (const int count : {16381, 16382, 16383, 16385}) { // About the most that are not uploaded.
    CHECK(kernel.execute({std::vector<float>(count, 3)}).get().sum == 3 * count);
  }
  CHECK(std::isnan(kernel.execute({{1, NAN}}).get().sum));
  CHECK(std::isinf(kernel.execute({{1, INFINITY}}).get().sum));
}

TEST_CASE_FIXTURE(OnDevice, "ReduceSum sums an input of several pieces") {
  const std::size_t pieces = is_gpu() ? 6 : 2;
  const std::size_t count = ((pieces - 1) << 24) + 3;
  const auto input = std::make_shared<ReduceSumInput>(std::vector<float>(count, 1));
  for (std::size_t piece = 0; piece < pieces; ++piece) {
    input->values[piece << 24] += static_cast<float>(1000U << piece);
  }
  const ReduceSumOutput output = ReduceSum(device).execute(input).get();
  CHECK(output.sum == static_cast<double>(count + (1000U << pieces) - 1000));
  CHECK(output.count == count);
}

TEST_CASE_FIXTURE(OnDevice, "a default ReduceSum is a GpuKernel, and its copies share one queue") {
  const ReduceSum kernel;
  const std::unique_ptr<GpuKernel> copy = std::make_unique<ReduceSum>(kernel);
  CHECK(copy->id() == "reduce_sum");
  CHECK(name_of(copy->metadata().mode) == "batch");
  CHECK(!copy->requires_gpu_native());
  copy->validate();
  copy->refresh_config({.max_input_size = 2, .health_timeout = std::chrono::hours(1)});
  CHECK(copy->health_check().status == HealthStatus::Healthy);
  check_error(ErrorKind::InvalidArgument, "has 3 values, and max_input_size is 2",
              [&] { return kernel.execute({{1, 2, 3}}); });
  copy->shutdown();
  CHECK((std::ostringstream() << kernel).str() ==
        "reduce_sum 1 on " + device.name() + ", shut down");
}

TEST_CASE_FIXTURE(OnSim, "ReduceSum runs the strategy that it is given, and no unknown one") {
  const ReduceSum kernel(device, {.strategy = "one-shot"});
  const ReduceSumInput ones{std::vector<float>(70000, 1)};
  CHECK(kernel.execute(ones).get().sum == 70000);
  const std::size_t one_shot_kernels = device.kernels().size();
  kernel.refresh_config({.strategy = "chained"});
  for (const char* bad : {"fastest", "one-shot:0", "cube,units=4096"}) {
    check_error(ErrorKind::InvalidArgument, "", [&] { kernel.refresh_config({.strategy = bad}); });
  }
  CHECK(kernel.config().strategy == "chained");
  CHECK(kernel.execute(ones).get().sum == 70000);
  CHECK(device.kernels().size() > one_shot_kernels);
}

TEST_CASE_FIXTURE(OnDevice, "threads share a ReduceSum while its configuration changes" *
                                doctest::test_suite("threads")) {
  const ReduceSum kernel(device, {.queue_depth = 2});
  const auto count_right = [&](int count) {
    int right = 0;
    for (int round = 0; round < 20;) {
      try {
        const ReduceSumOutput output = kernel.execute({std::vector<float>(count, 2)}).get();
        right += output.sum == 2 * count ? 1 : 0;
        kernel.refresh_config({.queue_depth = 1U + (++round % 3),
                               .timeout = std::chrono::hours(1),
                               .strategy = count % 2 == 0 ? "" : "chained"});
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::QueueFull) {
          throw;
        }
        std::this_thread::yield();
      }
    }
    return right;
  };
  std::vector<std::future<int>> results;
  for (int count = 100; count < 106; ++count) {
    results.push_back(std::async(std::launch::async, count_right, count));
  }
  for (std::future<int>& result : results) {
    CHECK(result.get() == 20);
  }
}

} // namespace
} // namespace kiln::test

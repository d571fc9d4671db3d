// Times ReduceSum, and transfers through Kiln's staging, beside the bare driver's.
//
//   kiln_bench_batch large | small
#include "driver.hpp"
#include "sampling.hpp"

#include <kiln/kernels/reduce_sum.hpp>

#include <thread>

namespace {

using namespace kiln;
using namespace kiln::bench;

std::shared_ptr<ReduceSumInput> sevens(std::size_t count) {
  auto input = std::make_shared<ReduceSumInput>();
  input->values.resize(count);
  for (std::size_t i = 0; i < count; ++i) {
    input->values[i] = static_cast<float>(i % 7);
  }
  return input;
}

template <class Input>
void run_checked(const ReduceSum& kernel, const Input& input, std::size_t count) {
  const std::size_t rest = count % 7;
  const std::size_t expected = (count / 7 * 21) + (rest * (rest - 1) / 2);
  require(kernel.execute(input).get().sum == static_cast<double>(expected), "the check of the sum");
}

/// Each round takes every way in turn, on the same gibibyte of ordinary memory.
void time_large() {
  constexpr int rounds = 5;
  constexpr std::size_t count = std::size_t{1} << 28;
  const std::shared_ptr<ReduceSumInput> input = sevens(count);
  const std::span bytes = std::as_writable_bytes(std::span(input->values));
  const Stream stream = Device::open("cuda:0").stream();
  const Tensor target = stream.empty(f32, {count});
  const ReduceSum kernel(stream.device());
  run_checked(kernel, input, count);

  use_primary_context();
  const auto copy = driver<PFN_cuMemcpyHtoD_v3020>("cuMemcpyHtoD_v2");
  const auto pin = driver<PFN_cuMemHostRegister_v6050>("cuMemHostRegister_v2");
  const auto unpin = driver<PFN_cuMemHostUnregister_v4000>("cuMemHostUnregister");
  const auto copy_back = driver<PFN_cuMemcpyDtoH_v3020>("cuMemcpyDtoH_v2");
  const auto bare_upload = [&] {
    require(copy(target.address(), bytes.data(), bytes.size()) == CUDA_SUCCESS, "the upload");
  };
  stream.synchronize();
  for (int round = 0; round < rounds; ++round) {
    report("reduce_sum", seconds_of([&] { run_checked(kernel, input, count); }));
    report("upload", seconds_of([&] {
             stream.upload_to(target, bytes);
             stream.synchronize();
           }));
    report("download", seconds_of([&] { stream.download(target, bytes); }));
    report("pageable", seconds_of(bare_upload));
    report("pageable_download", seconds_of([&] {
             require(copy_back(bytes.data(), target.address(), bytes.size()) == CUDA_SUCCESS,
                     "the download");
           }));
    report("pinning", seconds_of([&] {
             require(pin(bytes.data(), bytes.size(), 0) == CUDA_SUCCESS, "pinning");
             bare_upload();
             unpin(bytes.data());
           }));
    pin(bytes.data(), bytes.size(), 0);
    report("pinned", seconds_of(bare_upload));
    report("reduce_sum_pinned", seconds_of([&] { run_checked(kernel, input, count); }));
    unpin(bytes.data());
  }
}

/// From the call, which copies the input, to the answer. After a pause, the kernel's thread sleeps.
void time_small() {
  constexpr int rounds = 1001;
  constexpr std::size_t count = 1000;
  const ReduceSumInput input = *sevens(count);
  const ReduceSum kernel(Device::open("cuda:0"));
  const auto run = [&] { run_checked(kernel, input, count); };
  run();
  for (int round = 0; round < rounds; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    report("after_pause", seconds_of(run));
  }
  for (int round = 0; round < rounds; ++round) {
    report("reduce_sum", seconds_of(run));
  }
}

} // namespace

int main(int count, char** arguments) {
  try {
    const std::string_view size = count == 2 ? arguments[1] : "";
    require(size == "large" || size == "small", "reading the arguments");
    size == "large" ? time_large() : time_small();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

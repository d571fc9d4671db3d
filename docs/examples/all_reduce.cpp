// Kiln sums memory of the CUDA runtime's, and NCCL adds up the GPUs' sums on the same streams.
#include <kiln/kiln.hpp>

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <iostream>

using namespace kiln;

constexpr std::int64_t count = 1 << 20;

void check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(cudaGetErrorString(status));
  }
}

void check(ncclResult_t status) {
  if (status != ncclSuccess) {
    throw std::runtime_error(ncclGetErrorString(status));
  }
}

/// One GPU's share, with its sum queued.
struct Rank {
  cudaStream_t native;
  void* memory;
  Stream stream;
  Tensor sum;
};

/// Every element of rank r is r + 1.
Rank start(int rank) {
  cudaStream_t native = nullptr;
  void* memory = nullptr;
  const std::vector<float> values(count, static_cast<float>(rank + 1));
  check(cudaSetDevice(rank));
  check(cudaStreamCreateWithFlags(&native, cudaStreamNonBlocking));
  check(cudaMalloc(&memory, count * sizeof(float)));
  check(cudaMemcpyAsync(memory, values.data(), count * sizeof(float), cudaMemcpyHostToDevice,
                        native));

  const Stream stream = Device::open("cuda:" + std::to_string(rank)).wrap_stream(native);
  const Tensor x = stream.wrap(memory, f32, {count});
  return {native, memory, stream, ops::sum(stream, x)};
}

/// Gives what each rank ends with.
std::vector<float> all_reduce(const std::vector<Rank>& ranks) {
  std::vector<ncclComm_t> communicators(ranks.size());
  check(ncclCommInitAll(communicators.data(), static_cast<int>(ranks.size()), nullptr));
  check(ncclGroupStart());
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    void* sum = ranks[i].stream.native_pointer(ranks[i].sum);
    check(ncclAllReduce(sum, sum, 1, ncclFloat, ncclSum, communicators[i], ranks[i].native));
  }
  check(ncclGroupEnd());

  std::vector<float> totals(ranks.size());
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    totals[i] = ranks[i].stream.download<float>(ranks[i].sum).front();
  }
  for (ncclComm_t communicator : communicators) {
    check(ncclCommDestroy(communicator));
  }
  return totals;
}

/// Kiln lets go of a stream before its owner destroys it.
void finish(std::vector<Rank>& ranks) {
  while (!ranks.empty()) {
    cudaStream_t native = ranks.back().native;
    check(cudaFree(ranks.back().memory));
    ranks.pop_back();
    check(cudaStreamDestroy(native));
  }
}

int main() try {
  int gpus = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&gpus); status != cudaSuccess) {
    std::cout << "Skipped: " << cudaGetErrorString(status) << '\n';
    return 1;
  }
  if (gpus == 1) {
    std::cout << "There is one GPU, so there is one rank, and nothing crosses between GPUs.\n";
  }

  std::vector<Rank> ranks;
  float expected = 0;
  for (int rank = 0; rank < gpus; ++rank) {
    ranks.push_back(start(rank));
    expected += static_cast<float>((rank + 1) * count);
  }
  const std::vector<float> totals = all_reduce(ranks);
  finish(ranks);

  std::cout << "total " << std::fixed << totals.front() << ", expected " << expected << '\n';
  return totals == std::vector(totals.size(), expected) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

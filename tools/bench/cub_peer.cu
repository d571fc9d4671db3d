// CUB's sum, as a library that the benchmarks build with nvcc and call through ctypes.
#include <cub/device/device_reduce.cuh>

/// With null `scratch`, it only sets `scratch_bytes`. Gives a cudaError_t.
extern "C" int cub_sum(void* scratch, size_t* scratch_bytes, const float* x, float* out, int count,
                       cudaStream_t stream) {
  return cub::DeviceReduce::Sum(scratch, *scratch_bytes, x, out, count, stream);
}

// The sum of values on the host, as a batch kernel.
#pragma once

#include <kiln/kernels/batch_kernel.hpp>

#include <vector>

namespace kiln {

struct ReduceSumInput {
  /// At most the configuration's `max_input_size`. None give a sum of 0.
  std::vector<float> values{};
};

struct ReduceSumOutput {
  /// Added in f64. NaN and the infinities follow IEEE.
  double sum = 0;
  std::size_t count = 0;
};

/// Uploads a large input in pieces, and sums each while the next is on its way. Its strategies are
/// those that `SumStrategy::parse` reads.
class KILN_API ReduceSum : public BatchKernel<ReduceSumInput, ReduceSumOutput> {
public:
  /// On `Device::open()`.
  ReduceSum();
  explicit ReduceSum(const Device& device, const KernelConfig& config = {});
};

} // namespace kiln

// An elementwise operation's kernels and tuner, and the way from a call to its launch.
#pragma once

#include "kernels/src/elementwise/map_kernels.hpp"

#include <kiln/kernels/registry.hpp>

namespace kiln::detail {

/// One call, whose outputs have been checked.
struct MapCall {
  /// For errors.
  std::string_view operation;
  std::span<const TensorOrScalar> operands;
  std::span<const Tensor> outputs;
  /// Gives the function for vectors of some size.
  std::function<KeyedFunction(int lanes)> function;
  /// What tells it from the mapper's other functions in a tuning key.
  std::uint64_t function_hash = 0;
  std::string_view strategy{};
  std::optional<int> vector_size{};
};

class Mapper {
public:
  explicit Mapper(const std::string& name);

  void run(const Stream& stream, const MapCall& call) const;
  /// The plan that `run` would take without tuning, for people.
  [[nodiscard]] std::string describe_plan(const Device& device, const MapCall& call) const;

private:
  MapKernels kernels_;
  Autotuner tuner_;
};

} // namespace kiln::detail

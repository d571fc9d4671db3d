// The reduction of one plain tensor, for which the library chooses the views and the vectors.
#pragma once

#include "kernels/src/reduce/arrange.hpp"
#include "kernels/src/reduce/kernel.hpp"
#include "kernels/src/strategy.hpp"

namespace kiln::detail {

/// A tensor for the result, whose dtype is `natural` unless the options name one.
Tensor allocate_result(const Stream& stream, std::string_view operation, const Dims& shape,
                       StorageType natural, const ReduceOptions& options);

/// The whole vectors in the memory of a tensor with no negative stride, and where they start.
std::pair<Tensor, WideView> view_in_vectors(const Tensor& x, int lanes);

class TensorReduction {
public:
  /// Throws if the output or the options are wrong. `reduction` outlives it.
  TensorReduction(const Target& target, const Reduction& reduction, const Tensor& x,
                  const Tensor& out, const ReduceOptions& options,
                  std::optional<int> vector_size = {});
  TensorReduction(const TensorReduction&) = delete;
  TensorReduction& operator=(const TensorReduction&) = delete;
  ~TensorReduction() = default;

  [[nodiscard]] const ReduceCall& call() const { return call_; }
  /// In the order of memory.
  [[nodiscard]] const Tensor& input() const { return arranged_.inputs.front(); }
  [[nodiscard]] std::optional<int> forced_vector_size() const { return vector_size_; }

  void launch_general(const Stream& stream, Forms forms) const;
  /// As `run_reduce`.
  void run(const Stream& stream, std::string_view strategy) const;

private:
  /// Gives the input a second view, if its rows do not start and end on whole vectors.
  void choose_views();

  std::optional<int> vector_size_;
  Arrangement arranged_;
  std::optional<Tensor> wide_;
  ReduceProblem problem_{};
  ReduceOperands operands_;
  ReduceCall call_;
};

} // namespace kiln::detail

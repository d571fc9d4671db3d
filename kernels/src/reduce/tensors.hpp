// The reduction of one plain tensor, for which the library chooses the views and the vectors.
#pragma once

#include "kernels/src/reduce/arrange.hpp"
#include "kernels/src/reduce/engine.hpp"

namespace kiln::detail {

/// The whole vectors in the memory of a tensor with no negative stride, and where they start.
std::pair<Tensor, WideView> view_in_vectors(const Tensor& x, int lanes);

/// The options, but for their strategy, which is a call's own.
struct TensorReduceOptions {
  Dims axes{};
  bool keepdims = false;
  std::optional<StorageType> out_dtype{};
  bool accumulate = false;
  bool checked = true;
  /// Null for the operation's own.
  const Reduction* steps = nullptr;
};
using TensorReduceCall = ops::Call<TensorReduceOptions>;

const ops::TypedOperation<TensorReduceOptions>& tensor_reduction(const Reduction& reduction);

class TensorReduction final : public PreparedReduction {
public:
  /// Throws if the output or the options are wrong.
  explicit TensorReduction(const TensorReduceCall& info);
  static Tensor infer(const TensorReduceCall& info);
  static void launch_menu(const Stream& stream, const TensorReduceCall& info);

  [[nodiscard]] const ReduceCall& call() const override { return call_; }
  void launch_general(const Stream& stream, Forms forms) const override;

  // These three know the strategies that only a sum has.
  void launch(const Stream& stream, const ops::CallInfo& info) const override;
  [[nodiscard]] std::string describe(const ops::CallInfo& info) const override;
  [[nodiscard]] const Autotuner& tuner() const override;

private:
  /// Gives the input a second view, if its rows do not start and end on whole vectors.
  void choose_views(std::optional<int> vector_size);

  Reduction reduction_;
  Arrangement arranged_;
  std::optional<Tensor> wide_;
  ReduceProblem problem_{};
  ReduceOperands operands_;
  ReduceCall call_;
};

} // namespace kiln::detail

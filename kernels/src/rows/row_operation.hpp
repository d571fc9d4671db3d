// What the softmaxes, the norms and the scan share as operations: their checks, their fused forms
// and their menus.
#pragma once

#include "kernels/src/rows/row_layout.hpp"

#include <kiln/kernels/fused_args.hpp>

namespace kiln::detail::rows {

/// The operands are the input unless it is fused, and then those that are read beside each row.
struct RowOptions {
  std::optional<int> axis{};
  double eps = ops::NormOptions{}.eps;
  /// Whether a norm's one operand beside the rows is its bias.
  bool skips_weight = false;
  const FusedArgs* fused = nullptr;
};
using RowCall = ops::Call<RowOptions>;

class RowOperation {
public:
  /// The definition has the plain form's operands, and none of its functions.
  RowOperation(const ops::Definition<RowOptions>& definition, Autotuner tuner);
  RowOperation(const RowOperation&) = delete;
  RowOperation& operator=(const RowOperation&) = delete;
  virtual ~RowOperation() = default;

  [[nodiscard]] const ops::TypedOperation<RowOptions>& plain() const { return plain_; }
  [[nodiscard]] const ops::TypedOperation<RowOptions>& fused() const { return fused_; }

private:
  /// Its `y` is a placeholder for a new result. Throws if the tensors or the options are wrong.
  [[nodiscard]] virtual RowProblem problem_of(const RowCall& call, const Tensor& x,
                                              std::span<const Tensor> beside) const = 0;
  /// Throws unless `out` can take the place of that result.
  virtual void check_output(const RowCall& call, const RowProblem& problem,
                            const Tensor& out) const = 0;
  virtual void launch(const Stream& stream, const RowCall& call,
                      const RowProblem& problem) const = 0;
  [[nodiscard]] virtual std::string describe_plan(const RowCall& call,
                                                  const RowProblem& problem) const = 0;

  [[nodiscard]] ops::Definition<RowOptions> complete(ops::Definition<RowOptions> definition) const;
  [[nodiscard]] std::shared_ptr<const FusedRows> fuse(const RowCall& call) const;
  [[nodiscard]] std::vector<Tensor> infer(const RowCall& call) const;
  /// The problem of a call that has its outputs. Throws if those are wrong.
  [[nodiscard]] RowProblem analyse(const RowCall& call) const;
  void launch_menu(const Stream& stream, const RowCall& call) const;

  Autotuner tuner_;
  ops::TypedOperation<RowOptions> plain_;
  ops::TypedOperation<RowOptions> fused_;
};

} // namespace kiln::detail::rows

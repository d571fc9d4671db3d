// Gives an operation on rows a FusedArgs in place of its input and its output. The operation plans
// for two contiguous placeholders of two axes, and its kernel reaches them through the functions.
#pragma once

#include "kernels/src/rows/row.hpp"

namespace kiln::detail::rows {

class FusedRows {
public:
  /// `problem_of` gives the operation's problem for an input. If the call has outputs, they are
  /// checked.
  FusedRows(const ops::CallInfo& call, const FusedArgs& args,
            llvm::function_ref<RowProblem(const Tensor& x)> problem_of);

  /// The problem between the two functions, on placeholders of the call's own shapes.
  [[nodiscard]] const RowProblem& given() const { return given_; }
  /// The same on two axes, in the order that the first output has them in memory.
  [[nodiscard]] static RowProblem on_matrices(const std::shared_ptr<const FusedRows>& fused);

  /// A placeholder for each result of the `write`.
  [[nodiscard]] std::vector<Tensor> results() const;
  /// Tells the functions apart in a tuning key.
  [[nodiscard]] std::string hash() const;

  [[nodiscard]] ArgumentFor<FusedAccess> access(const RowLayout& layout, int lanes) const;

private:
  std::string_view name_;
  const Target& target_;
  const FusedArgs& args_;
  std::vector<Tensor> outputs_;
  /// The two functions work on scalars.
  KeyedFunction read_;
  RowProblem given_;
  std::optional<KeyedFunction> write_;
};

} // namespace kiln::detail::rows

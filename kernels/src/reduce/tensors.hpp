// A reduction's tensors, plain or fused, for which the library chooses the views and the vectors.
#pragma once

#include "kernels/src/reduce/arrange.hpp"
#include "kernels/src/reduce/kernel.hpp"
#include "kernels/src/reduce/operation.hpp"

namespace kiln::detail {

class BroadcastLayout;
class KeyedFunction;

class ReduceTensors {
public:
  /// A placeholder for a new result.
  static Tensor result(const ReductionCall& call, const Reduction& reduction);

  /// `bare` lacks only its data. Throws if the call's output or its options are wrong.
  ReduceTensors(const ReductionCall& call, ReduceCall bare);

  /// The input with the most bytes of its own, whose order of memory matters most.
  [[nodiscard]] const Tensor& heaviest_input() const { return inputs_[heaviest_]; }
  [[nodiscard]] const Arrangement& arranged() const { return arranged_; }

  [[nodiscard]] ReduceCall in_best_vectors() const;
  /// The views of the menu's general rows that can serve the tensors, the quickest first. Each has
  /// a fixed number of axes, and those that the tensors lack have one element.
  [[nodiscard]] std::vector<ReduceCall> in_general_views() const;

private:
  [[nodiscard]] ReduceCall plain(const Tensor& x, const Tensor& out, const ReduceAxes& axes,
                                 int wide_lanes) const;
  [[nodiscard]] ReduceCall fused() const;
  [[nodiscard]] ReduceCall as_rows(const BroadcastLayout& from, int rank) const;
  [[nodiscard]] BroadcastLayout input_layout(const Dims& order) const;
  [[nodiscard]] BroadcastLayout output_layout() const;
  [[nodiscard]] KeyedFunction read(int lanes) const;
  [[nodiscard]] std::optional<KeyedFunction> write(int lanes) const;
  [[nodiscard]] StorageType stored_dtype() const;

  std::string_view name_;
  const Target& target_;
  std::optional<int> vector_size_;
  ReduceCall bare_;
  /// Null for a plain tensor.
  const FusedArgs* args_;
  /// The dtypes of an element that is reduced, and of the reduction's own result.
  StorageType element_;
  StorageType natural_;
  /// The tensors among the inputs, as views of one shape.
  std::vector<Tensor> inputs_;
  std::size_t heaviest_;
  /// Its outputs are the call's, and then the extras' tensors.
  Arrangement arranged_;
};

/// Throws if the options name a dtype that a given output does not have.
void check_out_dtype(const ReduceArguments& options, StorageType output);

} // namespace kiln::detail

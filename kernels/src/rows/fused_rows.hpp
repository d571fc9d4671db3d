// Gives an operation on rows a FusedArgs in place of its input and its output. The operation plans
// for two contiguous placeholders of two axes, and its kernel reaches them through the functions.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/rows/row.hpp"

namespace kiln::detail::rows {

class FusedRows {
public:
  /// `infer` gives the operation's result for an input. With no axis, all the elements are one row.
  /// If the call has outputs, they are checked.
  FusedRows(const ops::CallInfo& call, const FusedArgs& args, std::optional<int> axis,
            llvm::function_ref<Tensor(const Tensor& x)> infer);

  /// A placeholder for each result of the `write`.
  [[nodiscard]] std::vector<Tensor> results() const;

  /// The placeholders that the operation plans for, and the axis of their rows.
  [[nodiscard]] Tensor x() const { return Tensor::placeholder(read_.result_dtypes()[0], matrix_); }
  [[nodiscard]] Tensor y() const;
  [[nodiscard]] int axis() const { return is_row_major_ ? 1 : 0; }
  /// Tells the functions apart in a tuning key.
  [[nodiscard]] std::string hash() const;

  [[nodiscard]] ArgumentFor<FusedAccess> access(int lanes) const;

private:
  void arrange(std::optional<int> axis);

  std::string_view name_;
  const Target& target_;
  const FusedArgs& args_;
  std::vector<Tensor> outputs_;
  /// The two functions, on scalars, and the input and the result between them.
  KeyedFunction read_;
  Dims shape_;
  Tensor result_;
  std::optional<KeyedFunction> write_;
  /// The order of the axes in which positions count. The row's is first or last.
  Dims order_;
  bool is_row_major_ = true;
  Dims matrix_;
};

template <class Options> struct WithFusion {
  const FusedArgs* args = nullptr;
  Options options{};
};

/// The fused form of an operation whose options have an `axis`. It takes the operands after the
/// first. `launch` is the operation's `plan`, which hands the FusedRows to its kernels.
template <class Options, class Launch>
ops::TypedOperation<WithFusion<Options>> fused_form(const ops::Definition<Options>& plain,
                                                    Launch launch) {
  using Call = ops::Call<WithFusion<Options>>;
  // Gives `use` the plain call with this input and these outputs.
  const auto as_plain = [](const Call& call, const Tensor& x, std::span<const Tensor> outputs,
                           const Options& options, const auto& use) {
    std::vector<Tensor> operands{x};
    operands.insert(operands.end(), call.operands.begin(), call.operands.end());
    std::any analysis;
    return use(
        ops::Call<Options>{{call.operation, call.target, operands, outputs, call.are_outputs_given,
                            call.strategy, call.vector_size, analysis},
                           options});
  };
  const auto analyse = [=](const Call& call) {
    return FusedRows(call, *call.options.args, call.options.options.axis, [&](const Tensor& x) {
      return as_plain(call, x, {}, call.options.options, plain.infer).front();
    });
  };
  const auto as_matrices = [=](const Call& call, const FusedRows& fused, const auto& use) {
    Options options = call.options.options;
    options.axis = fused.axis();
    return as_plain(call, fused.x(), std::array{fused.y()}, options, use);
  };
  return ops::TypedOperation<WithFusion<Options>>({
      .name = plain.name,
      .operands = plain.operands - 1,
      .optional_operands = plain.optional_operands,
      .strategies = plain.strategies,
      .infer = [=](const Call& call) { return analyse(call).results(); },
      .plan =
          [=](const Stream& stream, const Call& call) {
            const FusedRows fused = analyse(call);
            as_matrices(call, fused,
                        [&](const auto& matrices) { launch(stream, matrices, &fused); });
          },
      .check = [=](const Call& call) { static_cast<void>(analyse(call)); },
      .tuning =
          [=](const Call& call) {
            const FusedRows fused = analyse(call);
            ops::TuningProblem problem = as_matrices(call, fused, plain.tuning);
            problem.key.layout += fused.hash();
            return problem;
          },
      .describe =
          [=](const Call& call) { return as_matrices(call, analyse(call), plain.describe); },
  });
}

} // namespace kiln::detail::rows

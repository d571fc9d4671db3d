// What every reduction shares as an operation, whichever way its data is given.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/reduce/kernel.hpp"
#include "kernels/src/reduce/steps.hpp"

namespace kiln::detail {

/// One call, whose data has been checked and arranged.
class PreparedReduction {
public:
  PreparedReduction() = default;
  PreparedReduction(const PreparedReduction&) = delete;
  PreparedReduction& operator=(const PreparedReduction&) = delete;
  virtual ~PreparedReduction() = default;

  [[nodiscard]] virtual const ReduceCall& call() const = 0;
  virtual void launch_general(const Stream& stream, Forms forms) const = 0;

  /// Launches the heuristic's kernels for other sizes, where those can be told from one call.
  static void launch_menu(const Stream& /*stream*/, const ops::CallInfo& /*info*/) {}

  /// For a strategy other than `general`.
  virtual void launch(const Stream& stream, const ops::CallInfo& info) const;
  [[nodiscard]] virtual std::string describe(const ops::CallInfo& info) const;
  [[nodiscard]] virtual const Autotuner& tuner() const;
};

/// Throws if the options name a dtype that a given output does not have.
void check_out_dtype(const ReduceOptions& options, StorageType output);

/// Throws if the reduction has no result for this problem, or cannot accumulate.
void check_call(const ReduceCall& call);

/// A placeholder for the result, whose dtype is `natural` unless the options name one.
Tensor infer_reduced(std::string_view operation, const Dims& shape, StorageType natural,
                     const ReduceOptions& options);

/// What every reduction's autotuner tries, `heuristic` first.
std::vector<std::string> reduce_candidates();
TuningKey tuning_key(const ReduceCall& call);

/// The operands' `Out` tensors.
std::vector<Tensor> outputs_of(const ReduceOperands& operands);

/// The name, the summary and the strategies of a row of `reduction_table`.
ops::Definition<ops::NoOptions> describe_reduction(std::size_t row);

/// An operation for each row of `reduction_table`. `Prepared` is a PreparedReduction that is made
/// from a call, and has a static `infer`.
template <class Prepared, class Options>
std::vector<ops::TypedOperation<Options>>
define_reductions(std::size_t operands, const std::vector<ops::Option<Options>>& options = {}) {
  using Call = ops::Call<Options>;
  static constexpr auto of = [](const Call& call) -> const PreparedReduction& {
    return call.template once<Prepared>(call);
  };
  std::vector<ops::TypedOperation<Options>> operations;
  for (std::size_t row = 0; row < reduction_table().size(); ++row) {
    const ops::Definition<ops::NoOptions> about = describe_reduction(row);
    operations.emplace_back(ops::Definition<Options>{
        .name = about.name,
        .summary = about.summary,
        .operands = operands,
        .optional_operands = operands == ops::any_number ? operands : 0,
        .options = options,
        .strategies = about.strategies,
        .infer = [](const Call& call) { return std::vector{Prepared::infer(call)}; },
        .plan =
            [](const Stream& stream, const Call& call) {
              call.strategy == ops::general ? of(call).launch_general(stream, Forms::Fitting)
                                            : of(call).launch(stream, call);
            },
        .check = [](const Call& call) { of(call); },
        .menu =
            [](const Stream& stream, const Call& call) {
              if (call.strategy == ops::general) {
                return of(call).launch_general(stream, Forms::All);
              }
              Prepared::launch_menu(stream, call);
            },
        .tuning =
            [](const Call& call) {
              return ops::TuningProblem{of(call).tuner(), tuning_key(of(call).call())};
            },
        .describe = [](const Call& call) { return of(call).describe(call); }});
  }
  return operations;
}

} // namespace kiln::detail

// Reductions of a plain tensor, as users and the registry call them.
#include "kernels/src/operations.hpp"
#include "kernels/src/reduce/engine.hpp"
#include "kernels/src/reduce/knobs.hpp"
#include "kernels/src/reduce/steps.hpp"
#include "kernels/src/reduce/sum.hpp"
#include "kernels/src/reduce/survey.hpp"
#include "kernels/src/strategy.hpp"

#include <kiln/kernels/sum.hpp>

namespace kiln {
namespace detail {
namespace {

Tensor new_result(const Stream& stream, const Reduction& reduction, const Tensor& x,
                  const ReduceOptions& options) {
  return allocate_result(stream, ReductionAccess::traits(reduction).name, x.shape(),
                         natural_dtype(stream.device().target(), reduction, x.dtype()), options);
}

void run_tensor_reduction(const Stream& stream, const TensorReduction& prepared,
                          std::string_view strategy) {
  if (ReductionAccess::op(prepared.call().reduction) == ReduceOp::Sum) {
    return run_sum(stream, prepared, strategy);
  }
  prepared.run(stream, strategy);
}

/// A call through the registry, with its result allocated unless one is given.
struct ChosenReduction {
  ChosenReduction(ReduceOp op, const Stream& stream, const Tensor& x, const ops::Choices& choices,
                  const Tensor* given = nullptr)
      : reduction(op), options{.axes = choices.axes.value_or(Dims{}),
                               .keepdims = choices.keepdims,
                               .out_dtype = choices.out_dtype},
        strategy(op == ReduceOp::Sum ? SumStrategy::parse(choices.strategy).text()
                                     : KernelReduceStrategy::parse(choices.strategy).text()),
        out(given != nullptr ? *given : new_result(stream, reduction, x, options)),
        prepared(stream.device().target(), reduction, x, out, options, choices.vector_size) {}

  Reduction reduction;
  ReduceOptions options;
  std::string strategy;
  Tensor out;
  TensorReduction prepared;
};

OperationEntry entry_for(ReduceOp op) {
  const ReductionTraits traits = ReductionAccess::traits(op);
  std::vector<std::string> strategies{std::string(heuristic), std::string(autotune),
                                      std::string(general_strategy)};
  strategies.insert(strategies.end(), reduce_routines.begin(), reduce_routines.end());
  if (op == ReduceOp::Sum) {
    strategies.insert(strategies.begin(), {"one-shot", "one-shot:4", "one-shot:64", "one-shot:1024",
                                           "chained", "chained:plane", "chained:cube"});
  }
  return {.name = std::string(traits.name),
          .summary = std::string(traits.summary),
          .options = {ops::Option::Axes, ops::Option::Keepdims, ops::Option::OutDType},
          .strategies = std::move(strategies),
          .plan =
              [op](const Device& device, Operands operands, const ops::Choices& choices) {
                const ChosenReduction chosen(op, device.stream(), operands[0], choices);
                return op == ReduceOp::Sum
                           ? describe_sum(device, chosen.prepared, chosen.strategy)
                           : describe_reduce(device, chosen.prepared.call(), chosen.strategy);
              },
          .run =
              [op](const Stream& stream, Operands operands, const ops::Choices& choices) {
                const ChosenReduction chosen(op, stream, operands[0], choices);
                run_tensor_reduction(stream, chosen.prepared, chosen.strategy);
                return std::vector{chosen.out};
              },
          .run_into =
              [op](const Stream& stream, Operands operands, const Tensor& out,
                   const ops::Choices& choices) {
                const ChosenReduction chosen(op, stream, operands[0], choices, &out);
                run_tensor_reduction(stream, chosen.prepared, chosen.strategy);
              }};
}

} // namespace

std::vector<OperationEntry> reduce_operations() {
  std::vector<OperationEntry> entries;
  for (int op = 0; op <= static_cast<int>(ReduceOp::LogSumExp); ++op) {
    entries.push_back(entry_for(static_cast<ReduceOp>(op)));
  }
  return entries;
}

} // namespace detail

KernelReduceStrategy KernelReduceStrategy::Specific(ReduceRoutine routine) {
  return parse(detail::reduce_routines.at(static_cast<std::size_t>(routine)));
}

KernelReduceStrategy KernelReduceStrategy::Autotune() { return parse(detail::autotune); }

KernelReduceStrategy KernelReduceStrategy::Deterministic() { return parse(detail::heuristic); }

KernelReduceStrategy KernelReduceStrategy::parse(std::string_view text) {
  if (!text.empty() && text != detail::autotune) {
    detail::ReduceKnobs::parse(text);
  }
  KernelReduceStrategy strategy;
  strategy.text_ = text;
  return strategy;
}

Tensor ops::reduce(const Stream& stream, const Reduction& reduction, const Tensor& x,
                   const ReduceOptions& options) {
  Tensor out = detail::new_result(stream, reduction, x, options);
  reduce(stream, reduction, x, out, options);
  return out;
}

void ops::reduce(const Stream& stream, const Reduction& reduction, const Tensor& x,
                 const Tensor& out, const ReduceOptions& options) {
  detail::run_tensor_reduction(stream, {stream.device().target(), reduction, x, out, options},
                               options.strategy.text());
}

} // namespace kiln

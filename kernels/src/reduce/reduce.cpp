// Reductions of a plain tensor, as operations.
#include "kernels/src/reduce/knobs.hpp"
#include "kernels/src/reduce/tensors.hpp"

namespace kiln {
namespace detail {
namespace {

const auto& tensor_reductions() {
  using Options = TensorReduceOptions;
  static const auto& operations = *new auto(define_reductions<TensorReduction, Options>(
      1, {{"axis", &Options::axes, "The axes to reduce, as in 0 or -1,-2 (all)"},
          {"keepdims", &Options::keepdims, "Keep the reduced axes, with an extent of 1"},
          {"out_dtype", &Options::out_dtype, "The result's dtype"},
          {"accumulate", &Options::accumulate, "Let a given output's elements take part"}}));
  return operations;
}

TensorReduceOptions for_tensor(const Reduction& reduction, const ReduceOptions& options) {
  return {options.axes,      options.keepdims,
          options.out_dtype, options.accumulate,
          options.checked,   ReductionAccess::op(reduction) ? nullptr : &reduction};
}

} // namespace

const ops::TypedOperation<TensorReduceOptions>& tensor_reduction(const Reduction& reduction) {
  return tensor_reductions()[ReductionAccess::row(reduction)];
}

std::vector<ops::Operation> reduce_operations() {
  return {tensor_reductions().begin(), tensor_reductions().end() - 1}; // The last is for steps.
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
  return detail::tensor_reduction(reduction)(
             stream, {&x, 1}, detail::for_tensor(reduction, options), {options.strategy.text()})
      .front();
}

void ops::reduce(const Stream& stream, const Reduction& reduction, const Tensor& x,
                 const Tensor& out, const ReduceOptions& options) {
  detail::tensor_reduction(reduction).into(stream, {&x, 1}, {&out, 1},
                                           detail::for_tensor(reduction, options),
                                           {options.strategy.text()});
}

} // namespace kiln

// What the matmul and the convolution share to run a call: the launch of a plan, the copies of
// factors, and the definition of an operation.
#pragma once

#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/matmul/planning.hpp"

#include <kiln/kernels/activation.hpp>

namespace kiln::detail::matmul {

/// The problem has some elements.
void launch_plan(const Stream& stream, const Plan& plan, const Problem& problem,
                 const EpilogueSpec& spec);

using ProductLauncher = llvm::function_ref<void(const Grid&, const EpilogueArgument&,
                                                const Parameter<Schedule>::Argument&)>;

/// Any product of factors of this dtype: `multiply` launches its kernel, and whatever that reads.
/// With splits, a second kernel adds those up, and only it runs the epilogue.
void launch_product(const Stream& stream, const Plan& plan, const Extents& extents,
                    StorageType dtype, const Destination& destination, const EpilogueSpec& spec,
                    ProductLauncher multiply);

/// Queues a contiguous copy for wide loads, in which zeros fill up each of the groups to so many
/// channels. The last axis is the channels, which is a matmul's k, and the others count pixels.
Tensor pack(const Stream& stream, const Tensor& tensor, std::int64_t groups, std::int64_t channels);

/// The copies for `Tf32x3` cost about as much as so many plain uses of each element.
inline constexpr std::int64_t least_split_uses = 192;

/// Whether `Tf32x3` is asked for, is within the bound of `Full`, and is faster or is what the
/// strategy's routine needs. Throws if that needs it beyond the bound.
bool takes_three_products(const Target& target, StorageType dtype, const Extents& extents,
                          const PlanConstraints& constraints, std::string_view strategy);

/// Each factor x is high + low, where high is what the tensor cores keep of it. A product of the
/// factors [low, high, high] and [high, low, high], each three times as long in k, lacks only
/// low * low. The small terms come first, so that their sum is not rounded against the large ones.
///
/// This gives the factor with each of `groups` equal parts of its last axis made three times as
/// long. With no stream, it is a placeholder.
Tensor in_three_parts(const Stream* stream, const Tensor& factor, Side side,
                      std::int64_t groups = 1);

/// The tuner of a product. A smaller tile can win a contest narrowly and be 3% slower in a long
/// run, probably because its extra loads draw power, and so slow the GPU's clock.
inline Autotuner product_tuner(const std::string& name, std::vector<std::string> candidates) {
  return library_tuner(name, name, std::move(candidates), {.least_gain = 0.02});
}

/// Throws if the options ask for two precisions.
template <class Options>
PlanConstraints constraints_of(std::string_view operation, const ops::Call<Options>& call) {
  const Options& options = call.options;
  if (options.tf32 && options.precision == ops::Precision::Tf32x3) {
    throw_error(ErrorKind::InvalidArgument,
                "{} cannot take both tf32 and a precision of tf32x3; leave one out", operation);
  }
  return {options.tf32 ? ops::Precision::Tf32 : options.precision, call.vector_size};
}

/// Adds the options of the epilogue, and the functions of `Product`, which is made from a call. Its
/// `problem` is what the planner gets, and with no stream, has placeholders for copies.
template <class Product, class Options, class... Extra>
ops::TypedOperation<Options> product_operation(ops::Definition<Options> definition,
                                               const Autotuner& tuner, Extra... extra) {
  using Call = ops::Call<Options>;
  definition.operands = 2;
  definition.options.insert(
      definition.options.begin(),
      {{"out_dtype", &Options::out_dtype, "The result's dtype"},
       {"bias", &Options::bias, "What is added to each row, or to each pixel"},
       {"activation",
        &Options::activation,
        "What is applied last",
        {"none", "relu", "gelu", "gelu_tanh", "silu"}},
       {"precision", &Options::precision, "How f32 is multiplied", {"full", "tf32", "tf32x3"}},
       {"tf32", &Options::tf32, "The same as a precision of tf32"},
       {"alpha", &Options::alpha, "The product's weight (1)"},
       {"scales", &Options::scales, "A factor of the product that lies on the device"},
       {"beta", &Options::beta, "The weight of the addend or the residual (1)"}});
  const auto of = [=](const Call& call) -> const Product& {
    return call.template once<Product>(call, extra...);
  };
  definition.infer = [of](const Call& call) { return std::vector{of(call).result()}; };
  definition.check = [of](const Call& call) {
    of(call).spec().check_output(call.output(), call.operands[0], call.operands[1]);
  };
  definition.plan = [of](const Stream& stream, const Call& call) {
    const bool has_work = call.output().size() > 0;
    if (has_work && call.strategy == ops::general) {
      const auto padded = of(call).given_problem(&stream, call.output()).padded();
      return launch_plan(stream, general_plan(call.target, padded), padded, of(call).spec());
    }
    const auto problem = of(call).problem(&stream, call.output(), call.strategy);
    const auto plan = plan_for(call.target, problem, call.strategy);
    if (has_work) {
      launch_plan(stream, plan, problem, of(call).spec());
    }
  };
  definition.menu = [of](const Stream& stream, const Call& call) {
    // A general plan has one kernel, which is in the call's own plan.
    if (call.output().size() > 0 && call.strategy != ops::general) {
      of(call).launch_menu(stream, call.output());
    }
  };
  definition.tuning = [of, tuner](const Call& call) {
    return ops::TuningProblem{tuner, of(call).key(call.output())};
  };
  definition.describe = [of](const Call& call) {
    return describe_plan(plan_for(
        call.target, of(call).problem(nullptr, call.output(), call.strategy), call.strategy));
  };
  return ops::TypedOperation<Options>(definition);
}

/// The dtype of the caller's output, if there is one.
inline std::optional<StorageType> given_dtype(const ops::CallInfo& call) {
  return call.are_outputs_given ? std::optional(call.output().dtype()) : std::nullopt;
}

} // namespace kiln::detail::matmul

// What the matmul and the convolution share as operations.
#pragma once

#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/matmul/kernels.hpp"

#include <kiln/kernels/activation.hpp>
#include <kiln/kernels/fused_args.hpp>

namespace kiln::detail::matmul {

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
/// `as_planned` makes what the planner gets from `given_problem`. With no stream, copies are
/// placeholders.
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
    const auto given = of(call).given_problem(&stream, call.output());
    if (has_work && call.strategy == ops::general) {
      const auto padded = given.padded();
      return launch_plan(stream, general_plan(call.target, padded), padded, of(call).spec());
    }
    const auto problem = of(call).as_planned(&stream, given, call.strategy);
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
    const auto problem =
        of(call).as_planned(nullptr, of(call).given_problem(nullptr, call.output()), call.strategy);
    return describe_plan(plan_for(call.target, problem, call.strategy));
  };
  definition.fusion = {.writes = true};
  definition.fuse = [](Options& options, const FusedArgs& args) {
    options.function = args.write;
    options.operands = args.extras;
  };
  return ops::TypedOperation<Options>(definition);
}

/// The dtype of the caller's output, if there is one.
inline std::optional<StorageType> given_dtype(const ops::CallInfo& call) {
  return call.are_outputs_given ? std::optional(call.output().dtype()) : std::nullopt;
}

} // namespace kiln::detail::matmul

// The checks that every reduction passes, and what its autotuner is told.
#include "kernels/src/reduce/engine.hpp"

#include "ir/src/fail.hpp"
#include "kernels/src/reduce/general.hpp"
#include "kernels/src/reduce/steps.hpp"
#include "kernels/src/reduce/survey.hpp"
#include "kernels/src/sharing.hpp"
#include "runtime/src/memory/layout.hpp"
#include "runtime/src/support/range.hpp"

namespace kiln::detail {
namespace {

std::vector<Tensor> tensors_in(const ReduceOperands& operands, ir::Space space) {
  KernelArguments arguments;
  operands.collect(arguments);
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < arguments.tensors.size(); ++i) {
    if (arguments.spaces.span()[i] == space) {
      tensors.push_back(*arguments.tensors.span()[i]);
    }
  }
  return tensors;
}

/// Whether an integer dtype has every value of another, or of a bool.
bool holds_integers(StorageType holder, StorageType held) {
  if (held == boolean || holder == held) {
    return true;
  }
  return kind_of(holder) == Kind::Int && kind_of(held) == Kind::Int &&
         size_of(holder) > size_of(held) && (has_sign(holder) || !has_sign(held));
}

/// Whether an old output and a new result can meet with no loss but rounding and wrapping.
bool can_accumulate_into(const ReduceCall& call) {
  const StorageType output = call.problem.dtype.output;
  const StorageType result = call.problem.result;
  if (!ReductionAccess::op(call.reduction)) { // Its steps know one dtype.
    return output == result || (result == f32 && kind_of(output) == Kind::Float && output != f64);
  }
  const bool wraps = ReductionAccess::traits(call.reduction).result == ResultRule::Widened;
  return kind_of(output) == Kind::Float || holds_integers(output, result) ||
         (wraps && kind_of(output) == Kind::Int && kind_of(result) == Kind::Int);
}

bool holds_position(StorageType dtype, std::int64_t position) {
  return kind_of(dtype) == Kind::Int && Scalar(position).cast(dtype).as<std::int64_t>() == position;
}

const Autotuner& tuner_for(const Reduction& reduction) {
  static const auto& tuners = *new std::vector([] {
    std::vector<Autotuner> made;
    for (const ReductionTraits& traits : reduction_table()) {
      made.push_back(library_tuner("reduce", std::string(traits.name), reduce_candidates()));
    }
    return made;
  }());
  return tuners[ReductionAccess::row(reduction)];
}

} // namespace

void refuse_overlap(std::string_view operation, std::span<const Tensor> inputs,
                    std::span<const Tensor> outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto meets = [&](const Tensor& other) { return may_share_elements(outputs[i], other); };
    const bool meets_input = std::ranges::any_of(inputs, meets);
    if (meets_input || may_repeat_elements(outputs[i]) ||
        std::ranges::any_of(outputs.first(i), meets)) {
      fail(ErrorKind::InvalidArgument, "the output of {}, {}, overlaps {}; write to a new tensor",
           operation, describe(outputs[i]), meets_input ? "an input" : "itself or another output");
    }
  }
}

void check_call(const ReduceCall& call) {
  const ReductionTraits traits = ReductionAccess::traits(call.reduction);
  if (traits.needs_elements && call.problem.length() == 0) {
    fail(ErrorKind::InvalidArgument, "{} of no elements has no result, and a reduced axis is empty",
         traits.name);
  }
  if (call.accumulates && !traits.is_repeatable) {
    fail(ErrorKind::InvalidArgument,
         "{} cannot accumulate, since its results cannot be reduced again; write to a new tensor",
         traits.name);
  }
  const std::string_view output = name_of(call.problem.dtype.output);
  if (call.accumulates && !can_accumulate_into(call)) {
    fail(ErrorKind::InvalidArgument,
         "{} cannot accumulate its {} results into {}; give it an output of {}", traits.name,
         name_of(call.problem.result), output, name_of(call.problem.result));
  }
  const std::int64_t last = call.problem.length() - 1;
  if (traits.result == ResultRule::Position && !holds_position(call.problem.dtype.output, last)) {
    fail(ErrorKind::InvalidArgument,
         "the positions of {} are integers up to {}, so they cannot be {}; use i64", traits.name,
         last, output);
  }
}

std::vector<std::string> reduce_candidates() {
  // Each leaves the routine to the planner, so none is so unfit that timing it would take long.
  std::vector<std::string> candidates{std::string(heuristic)};
  for (const char* knobs :
       {"depth=2", "depth=4", "depth=8", "depth=16", "depth=32", "depth=64", "batch=2", "batch=4",
        "batch=8", "units=128", "units=256", "units=1024", "units=128,depth=4",
        "units=1024,pitch=8", "pitch=8", "pitch=32", "pitch=128", "team=4"}) {
    candidates.push_back(fmt::format("{},{}", heuristic, knobs));
  }
  return candidates;
}

TuningKey tuning_key(const ReduceCall& call) {
  const ReduceProblem& problem = call.problem;
  const Dims& shape = problem.input.shape;
  const Dims& kept = problem.axes.kept;
  std::string layout =
      fmt::format("{} {}+{} axes, vectors {}{} to {}", problem.is_across() ? "across" : "along",
                  kept.size(), problem.axes.reduced.size(), problem.lanes(),
                  problem.wide ? " with edges" : "", problem.dtype.output_vector_size);
  if (problem.fingerprint != Fingerprint{}) {
    layout += fmt::format(", code {:x}", problem.fingerprint[0]);
  }
  return {.dtypes = {problem.dtype.input, problem.dtype.output},
          .sizes = {problem.outputs(), problem.length(),
                    problem.is_across() ? shape[static_cast<int>(kept[-1])] : 1},
          .layout = std::move(layout)};
}

std::vector<Tensor> outputs_of(const ReduceOperands& operands) {
  return tensors_in(operands, ir::Space::Out);
}

void run_reduce(const Stream& stream, const ReduceCall& call, std::string_view strategy,
                GeneralPlan general) {
  const auto launch = [&](const Stream& on, std::string_view forced, std::span<const Tensor> to) {
    launch_reduce(on, call, plan_reduce(on.device().target(), call.problem, forced), to);
  };
  const Range range(ReductionAccess::traits(call.reduction).name);
  run_strategy(tuner_for(call.reduction), strategy, stream, tuning_key(call),
               outputs_of(call.operands), std::cref(launch), general);
}

std::string describe_reduce(const Device& device, const ReduceCall& call,
                            std::string_view strategy) {
  const Target& target = device.target();
  return describe_strategy(
      tuner_for(call.reduction), strategy, device, tuning_key(call), [&](std::string_view forced) {
        return describe(plan_reduce(target, call.problem, forced), call.problem, target);
      });
}

void reduce_operands(const Stream& stream, const Reduction& reduction,
                     const ReduceOperands& operands, const ReduceOptions& options) {
  const Target& target = stream.device().target();
  const std::string_view name = ReductionAccess::traits(reduction).name;
  ReduceProblem problem = survey_hooks(target, name, operands, options.axes);
  survey_steps(target, reduction, problem);
  check_out_dtype(options, problem.dtype.output);
  refuse_overlap(name, tensors_in(operands, ir::Space::In), outputs_of(operands));
  const ReduceCall call{reduction, operands, problem, options.accumulate, options.checked};
  check_call(call);
  run_reduce(stream, call, options.strategy.text(),
             [&](Forms forms) { launch_general_hooks(stream, call, forms); });
}

void check_out_dtype(const ReduceOptions& options, StorageType output) {
  if (options.out_dtype.value_or(output) != output) {
    fail(ErrorKind::InvalidArgument, "out_dtype is {}, but the given output is {}; leave it out",
         name_of(options.out_dtype.value_or(output)), name_of(output));
  }
}

} // namespace kiln::detail

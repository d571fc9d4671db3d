// The checks that every reduction passes, and what its autotuner is told.
#include "kernels/src/reduce/engine.hpp"

#include "kernels/src/common/library.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/reduce/general.hpp"
#include "kernels/src/reduce/knobs.hpp"
#include "kernels/src/reduce/survey.hpp"

#include <kiln/runtime/layout.hpp>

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

/// A reduction through a user's own hooks.
struct HookedArguments {
  const Reduction* reduction = nullptr;
  const ReduceOperands* operands = nullptr;
  const ReduceOptions* options = nullptr;

  /// What the hooks compute is known only once they have been expanded.
  static void add_to(CallKey& key) { key.forbid_reuse(); }
};

/// Its call's operands and outputs are the hooks' `In` and `Out` tensors.
class HookedReduction final : public PreparedReduction {
public:
  explicit HookedReduction(const ops::Call<HookedArguments>& info)
      : problem_(survey_hooks(info.target, info.operation, *info.options.operands,
                              info.options.options->axes)),
        call_{*info.options.reduction, *info.options.operands, problem_,
              info.options.options->accumulate, info.options.options->checked} {
    survey_steps(info.target, call_.reduction, problem_);
    check_out_dtype(*info.options.options, problem_.dtype.output);
    ops::check_overlap(info.operation, info.operands, info.outputs, ops::InPlace::Refused);
    check_call(call_);
  }

  static Tensor infer(const ops::CallInfo& info) { return info.output(); }

  [[nodiscard]] const ReduceCall& call() const override { return call_; }

  void launch_general(const Stream& stream, Forms forms) const override {
    launch_general_hooks(stream, call_, forms);
  }

  /// A contest has other outputs than the hooks were given.
  void launch(const Stream& stream, const ops::CallInfo& info) const override {
    launch_reduce(stream, call_, plan_reduce(info.target, problem_, info.strategy), info.outputs);
  }

private:
  ReduceProblem problem_;
  ReduceCall call_;
};

} // namespace

void PreparedReduction::launch(const Stream& stream, const ops::CallInfo& info) const {
  launch_reduce(stream, call(), plan_reduce(info.target, call().problem, info.strategy),
                outputs_of(call().operands));
}

std::string PreparedReduction::describe(const ops::CallInfo& info) const {
  const ReduceProblem& problem = call().problem;
  return detail::describe(plan_reduce(info.target, problem, info.strategy), problem, info.target);
}

const Autotuner& PreparedReduction::tuner() const {
  static const auto& tuners = *new std::vector([] {
    std::vector<Autotuner> made;
    for (const ReductionTraits& traits : reduction_table()) {
      made.push_back(library_tuner("reduce", std::string(traits.name), reduce_candidates()));
    }
    return made;
  }());
  return tuners[ReductionAccess::row(call().reduction)];
}

ops::Definition<ops::NoOptions> describe_reduction(std::size_t row) {
  const ReductionTraits& traits = reduction_table()[row];
  ops::Definition<ops::NoOptions> about{
      .name = std::string(traits.name),
      .summary = std::string(traits.summary),
      .strategies = {reduce_routines.begin(), reduce_routines.end()}};
  about.strategies.emplace_back("heuristic,units=256");
  if (row == ReductionAccess::row(ReduceOp::Sum)) {
    about.strategies.insert(about.strategies.begin(),
                            {"one-shot", "one-shot:4", "one-shot:64", "one-shot:1024", "chained",
                             "chained:plane", "chained:cube"});
  }
  return about;
}

Tensor infer_reduced(std::string_view operation, const Dims& shape, StorageType natural,
                     const ReduceOptions& options) {
  if (options.accumulate) {
    throw_error(ErrorKind::InvalidArgument, "{} has no output to accumulate into; give it one",
                operation);
  }
  return Tensor::placeholder(options.out_dtype.value_or(natural),
                             result_shape(shape, reduced_axes(operation, shape, options.axes),
                                          options.keepdims ? Keepdims::Yes : Keepdims::No));
}

void check_call(const ReduceCall& call) {
  const ReductionTraits traits = ReductionAccess::traits(call.reduction);
  if (traits.needs_elements && call.problem.length() == 0) {
    throw_error(ErrorKind::InvalidArgument,
                "{} of no elements has no result, and a reduced axis is empty", traits.name);
  }
  if (call.accumulates && !traits.is_repeatable) {
    throw_error(
        ErrorKind::InvalidArgument,
        "{} cannot accumulate, since its results cannot be reduced again; write to a new tensor",
        traits.name);
  }
  const std::string_view output = name_of(call.problem.dtype.output);
  if (call.accumulates && !can_accumulate_into(call)) {
    throw_error(ErrorKind::InvalidArgument,
                "{} cannot accumulate its {} results into {}; give it an output of {}", traits.name,
                name_of(call.problem.result), output, name_of(call.problem.result));
  }
  const std::int64_t last = call.problem.length() - 1;
  if (traits.result == ResultRule::Position && !holds_position(call.problem.dtype.output, last)) {
    throw_error(ErrorKind::InvalidArgument,
                "the positions of {} are integers up to {}, so they cannot be {}; use i64",
                traits.name, last, output);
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

void reduce_operands(const Stream& stream, const Reduction& reduction,
                     const ReduceOperands& operands, const ReduceOptions& options) {
  static const auto& operations =
      *new auto(define_reductions<HookedReduction, HookedArguments>(ops::any_number));
  operations[ReductionAccess::row(reduction)].into(
      stream, tensors_in(operands, ir::Space::In), outputs_of(operands),
      {&reduction, &operands, &options}, {options.strategy.text()});
}

void check_out_dtype(const ReduceOptions& options, StorageType output) {
  if (options.out_dtype.value_or(output) != output) {
    throw_error(ErrorKind::InvalidArgument,
                "out_dtype is {}, but the given output is {}; leave it out",
                name_of(options.out_dtype.value_or(output)), name_of(output));
  }
}

} // namespace kiln::detail

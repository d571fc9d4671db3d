// The checks that every reduction passes, its strategies, its menu, and what its autotuner is told.
#include "kernels/src/reduce/operation.hpp"

#include "kernels/src/common/menu.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/map/fusion.hpp"
#include "kernels/src/reduce/sum.hpp"
#include "kernels/src/reduce/survey.hpp"
#include "kernels/src/reduce/tensors.hpp"

#include <kiln/runtime/layout.hpp>

namespace kiln {
namespace detail {
namespace {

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

/// Throws if the reduction has no result for this problem, or cannot accumulate.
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

TuningKey tuning_key(const ReduceProblem& problem) {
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

/// Every part of a ReduceCall but its data.
ReduceCall bare_call(const ReductionCall& call) {
  const ReduceArguments& options = call.options;
  const std::span<const ReductionTraits> table = reduction_table();
  const auto row = std::ranges::find(table, call.operation, &ReductionTraits::name) - table.begin();
  return {.reduction = options.steps != nullptr ? *options.steps : static_cast<ReduceOp>(row),
          .accumulates = options.accumulate,
          .is_checked = options.checked && (options.steps != nullptr || options.hooks)};
}

/// One call, whose data and outputs have been checked.
class Reducer {
public:
  explicit Reducer(const ReductionCall& call) : call_(bare_call(call)) {
    if (const std::optional<UserHooks>& hooks = call.options.hooks) {
      call_.operands = *hooks->operands;
      call_.problem = survey_hooks(call.target, call.operation, call_.operands, call.options.axes);
      call_.view.is_across = call_.problem.is_across();
      survey_steps(call.target, call_.reduction, call_.problem);
      check_out_dtype(call.options, call_.problem.dtype.output);
      ops::check_overlap(call.operation, call.operands, call.outputs, ops::InPlace::Refused);
    } else {
      call_ = tensors_.emplace(call, call_).in_best_vectors();
    }
    check_call(call_);
    if (tensors_ && call.options.fused == nullptr && call_.problem.axes.kept.empty() &&
        ReductionAccess::op(call_.reduction) == ReduceOp::Sum && !call_.accumulates) {
      chained_input_ = tensors_->arranged().inputs.front();
    }
  }

  void launch(const Stream& stream, const ops::CallInfo& info) const {
    if (info.strategy == ops::general) {
      const ReduceCall general = general_calls().front();
      return launch_general(stream, info, general,
                            general_knobs(info.target, general.problem, general.view).front());
    }
    if (const std::optional<std::string_view> stage = chain_stage(info.strategy)) {
      return launch_chain(stream, chained_input(info), info.output(), *stage, info.vector_size);
    }
    const std::string strategy = planner_strategy(call_.problem, info.strategy);
    launch(stream, info, call_, plan_reduce(info.target, call_.problem, strategy));
  }

  void launch_each_general(const Stream& stream, const ops::CallInfo& info) const {
    for (const ReduceCall& general : general_calls()) {
      for (const ReduceKnobs& knobs : general_knobs(info.target, general.problem, general.view)) {
        launch_general(stream, info, general, knobs);
      }
    }
  }

  [[nodiscard]] std::string describe(const ops::CallInfo& info) const {
    if (chain_stage(info.strategy)) {
      return fmt::format("{} through {} intermediates", info.strategy,
                         chain_intermediates(chained_input(info)));
    }
    const ReduceProblem& problem = call_.problem;
    const std::string strategy = planner_strategy(problem, info.strategy);
    const std::string plan =
        detail::describe(plan_reduce(info.target, problem, strategy), problem, info.target);
    return strategy == info.strategy ? plan : fmt::format("{}, which is {}", info.strategy, plan);
  }

  /// A whole tensor's sum also tries a chain.
  [[nodiscard]] ops::TuningProblem tuning(const Autotuner& usual) const {
    static const auto& whole_sum = *new Autotuner([] {
      std::vector<std::string> candidates = reduce_candidates();
      candidates.emplace_back("chained:heuristic");
      return library_tuner("reduce", "whole sum", std::move(candidates));
    }());
    return {chained_input_ ? whole_sum : usual, tuning_key(call_.problem)};
  }

  /// Nothing for a user's hooks.
  [[nodiscard]] const std::optional<ReduceTensors>& tensors() const { return tensors_; }

private:
  /// A user's hooks keep their ranks and vector sizes.
  [[nodiscard]] std::vector<ReduceCall> general_calls() const {
    return tensors_ ? tensors_->in_general_views() : std::vector{call_};
  }

  void launch_general(const Stream& stream, const ops::CallInfo& info, const ReduceCall& call,
                      const ReduceKnobs& knobs) const {
    launch(stream, info, call, plan_reduce(info.target, call.problem, ops::general, knobs));
  }

  /// A contest has other outputs than a user's hooks were given.
  void launch(const Stream& stream, const ops::CallInfo& info, const ReduceCall& call,
              const ReducePlan& plan) const {
    const std::vector<Tensor> own = tensors_in(call.operands, ir::Space::Out);
    launch_reduce(stream, call, plan, tensors_ ? own : info.outputs);
  }

  [[nodiscard]] const Tensor& chained_input(const ops::CallInfo& info) const {
    if (!chained_input_) {
      refuse_strategy(info.strategy, detail::describe(call_.problem),
                      "a chain gives one new total");
    }
    return *chained_input_;
  }

  ReduceCall call_;
  std::optional<ReduceTensors> tensors_;
  /// The input of a whole tensor's sum.
  std::optional<Tensor> chained_input_;
};

/// Gives `use` the same call with other tensors.
void with_tensors(const ReductionCall& call, const Dims& axes, ReplaceTensor input,
                  ReplaceTensor output, llvm::function_ref<void(const ReductionCall&)> use) {
  const std::vector<Tensor> operands = replaced(call.operands, input);
  const std::vector<Tensor> outputs = replaced(call.outputs, output);
  ReduceArguments options = call.options;
  options.axes = axes;
  std::optional<FusedArgs> args;
  if (options.fused != nullptr) {
    options.fused = &args.emplace(replaced(*options.fused, input, output));
  }
  ReductionCall other{{call}, options};
  other.operands = operands;
  other.outputs = outputs;
  use(other);
}

void launch_menu(const Stream& stream, const ReductionCall& call) {
  const auto& given = call.once<Reducer>(call);
  if (!given.tensors()) { // The hooks' arguments cannot be made for other sizes.
    if (call.strategy == ops::general) {
      given.launch_each_general(stream, call);
    }
    return;
  }
  if (call.strategy == ops::general) { // Long dense rows can take every view.
    const auto rows = [&](const Tensor& like) { return stream.empty(like.dtype(), {2, 256}); };
    const auto totals = [&](const Tensor& like) { return stream.empty(like.dtype(), {2}); };
    return with_tensors(call, {1}, rows, totals, [&](const ReductionCall& other) {
      Reducer(other).launch_each_general(stream, other);
    });
  }
  const Tensor& x =
      given.tensors()->heaviest_input(); // NOLINT(*-optional-access): hooks have left.
  const Dims reduced = reduced_axes(call.operation, x.shape(), call.options.axes);
  const Dims& totals = call.output().shape();
  const Keepdims keepdims = totals.size() == x.rank() ? Keepdims::Yes : Keepdims::No;
  for (const Dims& shape : menu_shapes(x, reduced)) {
    Resizer input(stream, x.shape(), shape);
    Resizer output(stream, totals,
                   reduced.size() == x.rank() ? totals : result_shape(shape, reduced, keepdims));
    with_tensors(call, reduced, input, output,
                 [&](const ReductionCall& other) { Reducer(other).launch(stream, other); });
  }
}

std::vector<Tensor> infer_reduced(const ReductionCall& call) {
  if (call.options.accumulate) {
    throw_error(ErrorKind::InvalidArgument, "{} has no output to accumulate into; give it one",
                call.operation);
  }
  return {ReduceTensors::result(call, bare_call(call).reduction)};
}

/// The two operations of one reduction. The first takes one tensor, and the second fused functions
/// or hooks.
struct ReductionOperations {
  ops::TypedOperation<ReduceArguments> plain;
  ops::TypedOperation<ReduceArguments> custom;
};

ReductionOperations define_reduction(const ReductionTraits& traits) {
  using Call = ReductionCall;
  const std::string name(traits.name);
  ops::Definition<ReduceArguments> definition{
      .name = name,
      .summary = std::string(traits.summary),
      .options = {{"axis", &ReduceArguments::axes, "The axes to reduce, as in 0 or -1,-2 (all)"},
                  {"keepdims", &ReduceArguments::keepdims,
                   "Keep the reduced axes, with an extent of 1"},
                  {"out_dtype", &ReduceArguments::out_dtype, "The result's dtype"},
                  {"accumulate", &ReduceArguments::accumulate,
                   "Let a given output's elements take part"}},
      .strategies = {reduce_routines.begin(), reduce_routines.end()},
      .infer = infer_reduced,
      .plan = [](const Stream& stream,
                 const Call& call) { call.once<Reducer>(call).launch(stream, call); },
      .check = [](const Call& call) { call.once<Reducer>(call); },
      .menu = launch_menu,
      .tuning = [tuner = library_tuner("reduce", name, reduce_candidates())](
                    const Call& call) { return call.once<Reducer>(call).tuning(tuner); },
      .describe = [](const Call& call) { return call.once<Reducer>(call).describe(call); },
      .fusion = {.reads = true, .writes = true},
      .fuse = [](ReduceArguments& options, const FusedArgs& args) { options.fused = &args; }};
  definition.strategies.emplace_back("heuristic,units=256");
  if (name == "sum") {
    definition.strategies.insert(definition.strategies.begin(),
                                 {"one-shot", "one-shot:4", "one-shot:64", "one-shot:1024",
                                  "chained", "chained:plane", "chained:cube"});
  }
  const ops::TypedOperation plain(definition);
  definition.operands = definition.optional_operands = ops::any_number;
  return {plain, ops::TypedOperation(definition)};
}

const ReductionOperations& operations_of(const Reduction& reduction) {
  static const auto& all = *[] {
    auto* const made = new std::vector<ReductionOperations>;
    std::ranges::transform(reduction_table(), std::back_inserter(*made), define_reduction);
    return made;
  }();
  return all[ReductionAccess::row(reduction)];
}

ReduceArguments arguments_for(const Reduction& reduction, const ReduceOptions& options,
                              const FusedArgs* fused = nullptr) {
  return {.axes = options.axes,
          .keepdims = options.keepdims,
          .out_dtype = options.out_dtype,
          .accumulate = options.accumulate,
          .checked = options.checked,
          .steps = ReductionAccess::op(reduction) ? nullptr : &reduction,
          .fused = fused};
}

} // namespace

const ops::TypedOperation<ReduceArguments>& reduction_operation(const Reduction& reduction) {
  return operations_of(reduction).plain;
}

std::vector<ops::Operation> reduce_operations() {
  std::vector<ops::Operation> operations;
  for (std::size_t row = 0; row + 1 < reduction_table().size(); ++row) { // The last is for steps.
    operations.push_back(reduction_operation(static_cast<ReduceOp>(row)));
  }
  return operations;
}

void reduce_operands(const Stream& stream, const Reduction& reduction,
                     const ReduceOperands& operands, const ReduceOptions& options) {
  ReduceArguments arguments = arguments_for(reduction, options);
  arguments.hooks = {&operands};
  operations_of(reduction).custom.into(stream, tensors_in(operands, ir::Space::In),
                                       tensors_in(operands, ir::Space::Out), arguments,
                                       {options.strategy.text()});
}

} // namespace detail

using detail::arguments_for;
using detail::operations_of;

Tensor ops::reduce(const Stream& stream, const Reduction& reduction, const Tensor& x,
                   const ReduceOptions& options) {
  return operations_of(reduction)
      .plain(stream, {&x, 1}, arguments_for(reduction, options), {options.strategy.text()})
      .front();
}

void ops::reduce(const Stream& stream, const Reduction& reduction, const Tensor& x,
                 const Tensor& out, const ReduceOptions& options) {
  operations_of(reduction).plain.into(stream, {&x, 1}, {&out, 1}, arguments_for(reduction, options),
                                      {options.strategy.text()});
}

Tensor ops::reduce(const Stream& stream, const Reduction& reduction, const FusedArgs& args,
                   const ReduceOptions& options) {
  return operations_of(reduction)
      .custom(stream, {}, arguments_for(reduction, options, &args), {options.strategy.text()})
      .front();
}

void ops::reduce(const Stream& stream, const Reduction& reduction, const FusedArgs& args,
                 const Tensor& out, const ReduceOptions& options) {
  operations_of(reduction).custom.into(
      stream, {}, {&out, 1}, arguments_for(reduction, options, &args), {options.strategy.text()});
}

} // namespace kiln

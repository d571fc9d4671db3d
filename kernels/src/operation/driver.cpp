// A strategy is tried by recording its plan, so one that does not serve has queued nothing.
#include "kernels/src/operation/driver.hpp"

#include "kernels/src/common/throw_error.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/runtime/layout.hpp>

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include <atomic>

namespace kiln::detail {
namespace {

std::uint64_t next_operation_serial() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

bool starts_knobs(char letter) { return letter == ',' || letter == ':'; }

llvm::StringRef routine_of(llvm::StringRef strategy) {
  return strategy.take_until(starts_knobs).trim();
}

/// The strategies compete for each set of dtypes, and each size of the first operand.
auto default_tuning(const ops::Definition<AnyOptions>& definition) {
  std::vector<std::string> candidates = definition.strategies;
  candidates.emplace(candidates.begin(), ops::heuristic);
  return [tuner = Autotuner(definition.name, candidates)](const ops::CallInfo& call) {
    ops::TuningProblem problem{.tuner = tuner, .key = {}};
    for (const Tensor& tensor : llvm::concat<const Tensor>(call.operands, call.outputs)) {
      problem.key.dtypes.push_back(tensor.dtype());
    }
    problem.key.sizes = (call.operands.empty() ? call.outputs : call.operands).front().shape();
    return problem;
  };
}

Specialization specialization_for(std::string_view strategy) {
  return strategy == ops::general ? Specialization::General : Specialization::Exact;
}

} // namespace

OperationState::OperationState(ops::Definition<AnyOptions> given,
                               std::vector<ops::OptionInfo> table, MakeOptions make)
    : definition(std::move(given)), options(std::move(table)), make_options(std::move(make)),
      strategies{std::string(ops::autotune), std::string(ops::heuristic),
                 std::string(ops::general)},
      serial(next_operation_serial()) {
  if (!definition.infer || !definition.plan) {
    throw_error(ErrorKind::InvalidArgument, "the operation {} needs both an infer and a plan",
                quote(definition.name));
  }
  for (const ops::OptionInfo& option : options) {
    if (std::ranges::count(options, option.name, &ops::OptionInfo::name) > 1 ||
        (option.type == ops::OptionType::Word) == option.words.empty()) {
      throw_error(ErrorKind::InvalidArgument,
                  "the option {} of {} needs a name of its own, and words only if it is an enum",
                  quote(option.name), definition.name);
    }
  }
  llvm::append_range(strategies, definition.strategies);
  if (!definition.tuning) {
    definition.tuning = default_tuning(definition);
  }
}

OperationState::OperationState(ops::Definition<AnyOptions> given,
                               ops::Registration::Launcher function)
    : definition(std::move(given)), launcher(std::move(function)), serial(next_operation_serial()) {
}

void OperationState::check_strategy(std::string_view strategy) const {
  if (strategy.empty()) {
    return;
  }
  if (strategies.empty()) {
    throw_error(ErrorKind::InvalidArgument, "{} has no strategies, so it cannot take {}",
                definition.name, quote(strategy));
  }
  std::vector<std::string_view> routines;
  bool has_knobs = false;
  for (const std::string& listed : strategies) {
    has_knobs = has_knobs || llvm::any_of(listed, starts_knobs);
    if (!llvm::is_contained(routines, std::string_view(routine_of(listed)))) {
      routines.emplace_back(routine_of(listed));
    }
  }
  if (!llvm::is_contained(routines,
                          has_knobs ? std::string_view(routine_of(strategy)) : strategy)) {
    throw_error(ErrorKind::InvalidArgument, "{} has no strategy {}; write {}{}{}", definition.name,
                quote(strategy), fmt::join(std::span(routines).first(3), ", "),
                routines.size() > 3 ? " or one of " : "",
                fmt::join(std::span(routines).subspan(3), ", "));
  }
}

Driver::Driver(const OperationState& operation, const Stream& stream, const CallKey& key,
               std::span<const Tensor> operands, std::optional<std::span<const Tensor>> outputs,
               AnyOptions options, const ops::Overrides& overrides)
    : operation_(operation), definition_(operation.definition), stream_(stream), key_(key),
      operands_(operands), outputs_(outputs.value_or(std::span<const Tensor>())),
      are_outputs_given_(outputs.has_value()), options_(options), overrides_(overrides) {
  operation.check_strategy(overrides.strategy);
  for (const ops::OptionInfo& option : operation.options) {
    const std::optional<double> number =
        option.least && option.number ? option.number(options) : std::nullopt;
    if (number && !(option.least <= number && number <= option.most)) {
      throw_error(ErrorKind::InvalidArgument, "the {} of {} takes {}, and not {}", option.name,
                  definition_.name, option.expected(), *number);
    }
  }
  const AnyCall first = call(overrides.strategy);
  if (!outputs) {
    outputs_ = results_ = definition_.infer(first);
    for (Tensor& result : results_) {
      if (reach_of(result).begin != 0 || reach_of(result).end != result.size() ||
          may_repeat_elements(result)) {
        throw_error(ErrorKind::InvalidArgument,
                    "the infer of {} gives {}; give a placeholder, with its axes in any order",
                    definition_.name, kiln::describe(result));
      }
      // It may be an operand, which must not seem to share the new result's memory.
      result = Tensor::placeholder(result.dtype(), {result.size()})
                   .view(result.shape(), result.strides());
      key_.add_tensor(result);
    }
  } else if (definition_.check) {
    definition_.check(first);
  } else {
    ops::check_like_results(definition_.name, definition_.infer(first), outputs_);
    const auto inputs =
        llvm::make_pointee_range(key.tensors().first(key.tensors().size() - outputs_.size()));
    ops::check_overlap(definition_.name, std::vector<Tensor>(inputs.begin(), inputs.end()),
                       outputs_, ops::InPlace::Refused);
  }
}

Driver::AnyCall Driver::call(std::string_view strategy) const {
  return {{.operation = definition_.name,
           .target = stream_.device().target(),
           .operands = operands_,
           .outputs = outputs_,
           .are_outputs_given = are_outputs_given_,
           .strategy = strategy.empty() || strategy == ops::autotune ? ops::heuristic : strategy,
           .vector_size = overrides_.vector_size,
           .analysis = analysis_},
          options_};
}

void Driver::launch_into(const Stream& stream, std::string_view strategy,
                         std::span<const Tensor> outputs) const {
  std::any analysis;
  const AnyCall own = call(strategy);
  definition_.plan(stream, {{own.operation, own.target, operands_, outputs, are_outputs_given_,
                             own.strategy, own.vector_size, analysis},
                            options_});
}

void Driver::run_unplanned(std::span<const Tensor> outputs) const {
  launch_into(stream_, chosen_, outputs);
}

Plan Driver::plan_of(std::string_view strategy) {
  Plan plan = Plan::record(
      stream_, key_, [&](const Stream& on) { definition_.plan(on, call(strategy)); },
      specialization_for(strategy));
  check_writes(plan);
  chosen_ = strategy;
  return plan;
}

std::string Driver::winner(Contests contests) {
  if (llvm::all_of(outputs_, [](const Tensor& output) { return output.size() == 0; })) {
    return std::string(ops::heuristic);
  }
  const auto [tuner, key] = definition_.tuning(call(ops::heuristic));
  if (contests == Contests::Never) {
    return std::string(tuner.choice(stream_.device(), key));
  }
  const std::optional<std::string_view> found =
      tuner.tune(stream_, key, outputs_, std::bind_front(&Driver::launch_into, this),
                 overrides_.strategy.empty() ? Tuning::IfSwitchedOn : Tuning::Always);
  has_put_off_tuning_ = !found;
  return std::string(found.value_or(ops::heuristic));
}

Plan Driver::choose(Contests contests) {
  const std::string_view forced = overrides_.strategy;
  if (forced.empty() || forced == ops::autotune) {
    if (const std::string best = winner(contests); best != ops::heuristic) {
      try {
        return plan_of(best);
      } catch (const Error& error) { // It won another problem of its key.
        if (!is_misfit(error, stream_.device())) {
          throw;
        }
      }
    }
  } else if (forced != ops::heuristic) {
    return plan_of(forced);
  }
  try {
    return plan_of(ops::heuristic);
  } catch (const Error& usual) {
    if (!is_bundle_miss(usual, stream_.device())) {
      throw;
    }
    try {
      return plan_of(ops::general);
    } catch (const Error& last) {
      throw is_bundle_miss(last, stream_.device()) ? usual : last;
    }
  }
}

void Driver::launch_menu(const Stream& stream, std::string_view strategy) const {
  const auto launch = [&](const auto& function, std::string_view chosen) {
    try {
      const auto work = [&](const Stream& on) { function(on, call(chosen)); };
      Plan::record_kernels(stream, key_, work, specialization_for(strategy)).launch(stream, key_);
    } catch (const Error& error) {
      // A user's function may take the call's vector size, and no other.
      if (error.kind() != ErrorKind::InvalidKernel && !is_misfit(error, stream.device())) {
        throw;
      }
    }
  };
  launch(definition_.plan, strategy);
  if (definition_.menu) {
    return launch(definition_.menu, strategy);
  }
  for (const std::string& own : definition_.strategies) {
    launch(definition_.plan, own);
  }
}

Plan Driver::with_menus(const Plan& chosen) const {
  const Preparation preparation = preparation_of(stream_);
  if (preparation == Preparation::None) {
    return chosen;
  }
  return Plan::record_kernels(stream_, key_, [&](const Stream& on) {
    chosen.launch(on, key_);
    const std::string_view forced = overrides_.strategy;
    const bool is_free = forced.empty() || forced == ops::autotune || forced == ops::heuristic;
    if (is_free) {
      launch_menu(on, ops::heuristic);
    }
    if (forced == ops::general || (is_free && preparation == Preparation::Bundle)) {
      launch_menu(on, ops::general);
    }
  });
}

/// Holds a plan to the results: it writes each from end to end, unless that is updated in place,
/// and writes no other argument.
void Driver::check_writes(const Plan& plan) const {
  std::vector<Tensor> written;
  for (const Plan::Step& step : plan.steps()) {
    for (const Plan::Operand& operand : step.tensors) {
      if (operand.is_written && operand.memory == Plan::Memory::Argument &&
          operand.view.size() > 0) {
        written.push_back(operand.view);
      }
    }
  }
  std::vector<Tensor> writable(outputs_.begin(), outputs_.end());
  for (const ops::OptionInfo& option : operation_.options) {
    if (const auto updated =
            option.is_updated && option.tensor ? option.tensor(options_) : std::nullopt) {
      writable.push_back(*updated);
    }
  }
  for (const Tensor& view : written) {
    if (llvm::none_of(writable, std::bind_front(may_overlap, std::cref(view)))) {
      throw_error(
          ErrorKind::InvalidArgument,
          "the plan of {} disagrees with its infer: it writes to an input, {}; write only to the "
          "call's outputs, and to tensors made on the plan's stream",
          definition_.name, kiln::describe(view));
    }
  }
  for (const auto [i, output] : llvm::enumerate(outputs_)) {
    const auto [begin, end] = addresses_of(output);
    const auto is_written = [&](std::uintptr_t byte) {
      return llvm::any_of(
          written, [&](const Tensor& view) { return addresses_of(view).holds({byte, byte + 1}); });
    };
    std::size_t bytes = 0;
    for (const Tensor& view : written) {
      bytes += may_overlap(view, output) ? view.size() * size_of(view.dtype()) : 0;
    }
    const bool is_whole = is_written(begin) && is_written(end - 1) &&
                          bytes >= output.size() * size_of(output.dtype());
    const bool is_in_place =
        are_outputs_given_ &&
        llvm::any_of(operands_, std::bind_front(may_share_elements, std::cref(output)));
    if (output.size() > 0 && !is_whole && !is_in_place) {
      throw_error(
          ErrorKind::InvalidArgument,
          "the plan of {} disagrees with its infer: it does not write all of result {}, {}; "
          "launch a kernel that has call.outputs[{}] as an Out",
          definition_.name, i + 1, kiln::describe(output), i);
    }
  }
}

std::string Driver::describe(const Plan& chosen) const {
  if (chosen_ == ops::general) {
    return "general, whose kernels serve every size";
  }
  if (definition_.describe) {
    return definition_.describe(call(chosen_));
  }
  std::string text = chosen_ + ':';
  for (const Plan::Step& step : chosen.steps()) {
    text += fmt::format("{} {}", &step == chosen.steps().data() ? "" : ",",
                        step.kernel ? step.kernel->name() : "zeros");
  }
  return text;
}

} // namespace kiln::detail

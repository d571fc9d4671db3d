// A call's key finds its plan. Only on a miss are its options made, and its driver.
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/operation/driver.hpp"
#include "kernels/src/operation/named_call.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/kernels/fused_args.hpp>
#include <kiln/kernels/map.hpp>
#include <kiln/runtime/profile.hpp>

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <set>

namespace kiln::ops {
namespace {

using detail::AnyOptions;
using detail::Driver;
using detail::OperationState;
using detail::OptionSpelling;
using NamedOptions = std::span<const NamedOption>;
using Tensors = std::span<const Tensor>;
/// Calls its argument with the options.
using WithOptions = llvm::function_ref<void(const detail::UseOptions&)>;

const OptionInfo& find_option(const OperationState& operation, const std::string& name) {
  const auto found = std::ranges::find(operation.options, name, &OptionInfo::name);
  if (found == operation.options.end()) {
    const auto names =
        llvm::map_range(operation.options, [](const OptionInfo& option) { return option.name; });
    throw_error(ErrorKind::InvalidArgument, "{} takes no {}; {}{}", operation.definition.name,
                quote(name), names.empty() ? "leave it out" : "it takes ", fmt::join(names, ", "));
  }
  return *found;
}

void with_named_options(const OperationState& operation, NamedOptions named, const FusedArgs* fused,
                        const detail::UseOptions& use) {
  const auto store = [&](void* options) {
    std::set<std::string_view> seen;
    for (const auto& [name, value] : named) {
      const OptionInfo& option = find_option(operation, name);
      const std::string label = fmt::format("the {} of {}", name, operation.definition.name);
      if (!seen.insert(name).second && option.type != OptionType::Tensors) {
        throw_error(ErrorKind::InvalidArgument, "{} is given twice; give it once", label);
      }
      option.store(options, option.convert(value, label));
    }
  };
  if (operation.launcher) {
    store(nullptr); // It has no option, so this refuses any.
    throw_error(ErrorKind::InvalidArgument,
                "{} is a bare function, with no infer and no plan; define it as a TypedOperation",
                operation.definition.name);
  }
  operation.make_options(store, fused, use);
}

CallKey key_for(Tensors operands, const Choices& choices) {
  CallKey key;
  add_to_key(key, operands);
  add_to_key(key, choices.options);
  add_to_key(key, choices.fused);
  return key;
}

/// Throws unless the operation takes so many operands, and these functions.
void check_arguments(const Operation& operation, Tensors operands, const FusedArgs* fused) {
  const bool has_inputs = fused != nullptr && !fused->inputs.empty();
  const Fusion fusion = operation.fusion();
  if (fused != nullptr && (has_inputs != fusion.reads || (fused->read && !fusion.reads) ||
                           (fused->write && !fusion.writes))) {
    throw_error(ErrorKind::InvalidArgument, "{} fuses {} and {}", operation.name(),
                fusion.reads ? "a read of some inputs" : "no read",
                fusion.writes ? "a write" : "no write");
  }
  operation.check_operand_count(operands.size() + (has_inputs ? 1 : 0));
}

/// Allocates a plan's last arguments, from the `first`.
std::vector<Tensor> allocate_results(const Stream& stream, const Plan& plan, std::size_t first) {
  std::vector<Tensor> results;
  for (const Tensor& result : std::span(plan.arguments()).subspan(first)) {
    results.push_back(stream.empty(result.dtype(), result.shape()));
    if (results.back().strides() != result.strides()) {
      results.back() = results.back().view(result.shape(), result.strides());
    }
  }
  return results;
}

std::vector<Tensor> run_call(const OperationState& operation, const Stream& stream, CallKey& key,
                             Tensors operands, std::optional<Tensors> outputs,
                             OptionSpelling spelling, WithOptions with_options,
                             const Overrides& overrides) {
  const ProfileRange range(operation.definition.name);
  add_to_key(key, outputs);
  add_to_key(key, overrides);
  key.add_value(preparation_of(stream));
  key.add_value(spelling);
  key.add_value(operation.serial);

  std::vector<Tensor> results;
  bool has_run = false;
  const auto make = [&] {
    std::optional<Plan> made;
    with_options([&](AnyOptions options) {
      Driver driver(operation, stream, key, operands, outputs, options, overrides);
      made = driver.with_menus(driver.choose(Driver::Contests::IfAsked));
      if (driver.has_put_off_tuning()) {
        key.forbid_reuse();
      }
      if (made->awaits_tuning() && preparation_of(stream) == Preparation::None) {
        results = allocate_results(stream, *made, key.tensors().size());
        driver.run_unplanned(outputs.value_or(results));
        has_run = true;
      }
    });
    return made.value();
  };
  const Plan plan = Plan::recall(stream, key, std::cref(make));
  if (!has_run) {
    if (!outputs) {
      results = allocate_results(stream, plan, key.tensors().size());
      std::ranges::for_each(results, [&](const Tensor& result) { key.add_tensor(result); });
    }
    plan.launch(stream, key);
  }
  return results;
}

int vector_size_for(const OperationState& operation, Tensors operands, NamedOptions named,
                    const Overrides& overrides) {
  operation.check_strategy(overrides.strategy);
  for (const NamedOption& option : named) {
    find_option(operation, option.name);
  }
  int widest = operands.empty() ? 1 : max_lanes;
  for (const Tensor& operand : operands) {
    widest = std::min(widest, widest_vector(operand));
  }
  return overrides.vector_size.value_or(widest);
}

std::vector<Tensor> run_bare(const OperationState& operation, const Stream& stream,
                             const detail::NamedCall& call) {
  std::vector<Tensor> results = operation.launcher(
      stream, call.operands,
      vector_size_for(operation, call.operands, call.make_options(), call.overrides));
  if (call.outputs) {
    check_like_results(operation.definition.name, results, *call.outputs);
    for (const auto [result, output] : llvm::zip(results, *call.outputs)) {
      copy(stream, result, output);
    }
  }
  return results;
}

std::vector<Tensor> run_chosen(const Operation& operation, const Stream& stream, Tensors operands,
                               std::optional<Tensors> outputs, const Choices& choices) {
  CallKey key = key_for(operands, choices);
  return detail::run_named(operation, stream, key,
                           {.operands = operands,
                            .outputs = outputs,
                            .overrides = {choices.strategy, choices.vector_size},
                            .spelling = OptionSpelling::Choices,
                            .make_options = [&] { return choices.options; },
                            .fused = choices.fused});
}

/// Gives `use` the driver of a call, and the plan that it chooses.
void plan_named(const OperationState& operation, const Device& device, Tensors operands,
                const Choices& choices, llvm::function_ref<void(const Driver&, const Plan&)> use) {
  const CallKey key = key_for(operands, choices);
  const Stream stream = device.stream();
  with_named_options(operation, choices.options, choices.fused, [&](AnyOptions options) {
    Driver driver(operation, stream, key, operands, std::nullopt, options,
                  {choices.strategy, choices.vector_size});
    use(driver, driver.choose(Driver::Contests::Never));
  });
}

} // namespace

const Tensor& CallInfo::output() const {
  if (outputs.size() != 1) {
    throw_error(ErrorKind::InvalidArgument, "{} has 1 result; give an output for each, and not {}",
                operation, outputs.size());
  }
  return outputs.front();
}

Operation::Operation(std::shared_ptr<const OperationState> state) : state_(std::move(state)) {}

Operation::Operation(Definition<AnyOptions> definition, std::vector<OptionInfo> options,
                     MakeOptions make_options)
    : Operation(std::make_shared<OperationState>(std::move(definition), std::move(options),
                                                 std::move(make_options))) {}

const std::string& Operation::name() const { return state_->definition.name; }

const std::string& Operation::summary() const { return state_->definition.summary; }

std::size_t Operation::operand_count() const { return state_->definition.operands; }

std::size_t Operation::optional_operands() const { return state_->definition.optional_operands; }

std::size_t Operation::result_count() const { return state_->definition.results; }

const std::vector<OptionInfo>& Operation::options() const { return state_->options; }

const std::vector<std::string>& Operation::strategies() const { return state_->strategies; }

Fusion Operation::fusion() const { return state_->definition.fusion; }

void Operation::check_operand_count(std::size_t count) const {
  const std::size_t most = operand_count();
  const std::size_t least = most - std::min(most, state_->definition.optional_operands);
  if (count < least || count > most) {
    throw_error(ErrorKind::InvalidArgument, "{} takes {}{} operand{}, not {}", name(),
                least < most ? fmt::format("{} to ", least) : "", most, most == 1 ? "" : "s",
                count);
  }
}

std::vector<Tensor> Operation::infer(Tensors operands, const Choices& choices) const {
  check_arguments(*this, operands, choices.fused);
  std::vector<Tensor> results;
  with_named_options(*state_, choices.options, choices.fused, [&](AnyOptions options) {
    std::any analysis;
    results = state_->definition.infer({{.operation = name(),
                                         .target = Target::named("sm_90a"),
                                         .operands = operands,
                                         .outputs = {},
                                         .are_outputs_given = false,
                                         .strategy = heuristic,
                                         .vector_size = {},
                                         .analysis = analysis},
                                        options});
  });
  return results;
}

Plan Operation::plan(const Device& device, Tensors operands, const Choices& choices) const {
  check_arguments(*this, operands, choices.fused);
  std::unique_ptr<Plan> plan;
  plan_named(*state_, device, operands, choices, [&](const Driver& /*driver*/, const Plan& chosen) {
    plan = std::make_unique<Plan>(chosen);
  });
  return *plan;
}

std::string Operation::describe(const Device& device, Tensors operands,
                                const Choices& choices) const {
  check_arguments(*this, operands, choices.fused);
  if (state_->launcher) {
    return fmt::format("vectors of {}", vector_size_for(*state_, operands, choices.options,
                                                        {choices.strategy, choices.vector_size}));
  }
  std::string text;
  plan_named(*state_, device, operands, choices,
             [&](const Driver& driver, const Plan& chosen) { text = driver.describe(chosen); });
  return text;
}

std::vector<Tensor> Operation::run_all(const Stream& stream, Tensors operands,
                                       const Choices& choices) const {
  return run_chosen(*this, stream, operands, std::nullopt, choices);
}

Tensor Operation::run(const Stream& stream, Tensors operands, const Choices& choices) const {
  const std::vector<Tensor> results = run_all(stream, operands, choices);
  if (results.size() != 1) {
    throw_error(ErrorKind::InvalidArgument, "{} has {} results; call run_all", name(),
                results.size());
  }
  return results.front();
}

void Operation::run_into(const Stream& stream, Tensors operands, Tensors outputs,
                         const Choices& choices) const {
  run_chosen(*this, stream, operands, outputs, choices);
}

std::vector<Tensor> Operation::launch(const Stream& stream, CallKey& key, Tensors operands,
                                      std::optional<Tensors> outputs, AnyOptions options,
                                      const Overrides& overrides) const {
  check_operand_count(operands.size());
  return run_call(
      *state_, stream, key, operands, outputs, OptionSpelling::Struct,
      [&](const detail::UseOptions& use) { use(options); }, overrides);
}

} // namespace kiln::ops

std::vector<kiln::Tensor> kiln::detail::run_named(const ops::Operation& operation,
                                                  const Stream& stream, CallKey& key,
                                                  const NamedCall& call) {
  ops::check_arguments(operation, call.operands, call.fused);
  const OperationState& state = OperationState::of(operation);
  if (state.launcher) {
    return ops::run_bare(state, stream, call);
  }
  return ops::run_call(
      state, stream, key, call.operands, call.outputs, call.spelling,
      [&](const UseOptions& use) {
        ops::with_named_options(state, call.make_options(), call.fused, use);
      },
      call.overrides);
}

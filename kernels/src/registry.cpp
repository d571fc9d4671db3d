// The list of named operations: the library's, and those that users register.
#include "ir/src/fail.hpp"
#include "ir/src/text/quote.hpp"
#include "kernels/src/operations.hpp"
#include "runtime/src/memory/layout.hpp"
#include "runtime/src/support/locks.hpp"

#include <kiln/kernels/map.hpp>

#include <algorithm>
#include <deque>

namespace kiln {
namespace detail {
namespace {

struct Registry {
  Registry() {
    for (const auto family : {conv_operations, elementwise_operations, matmul_operations,
                              normalize_operations, reduce_operations, scan_operations}) {
      for (OperationEntry& entry : family()) {
        entries.push_back(&own.emplace_back(std::move(entry)));
      }
    }
  }

  std::deque<ops::Operation> own;
  Mutex mutex;
  /// The latest is first.
  std::vector<const ops::Operation*> entries;
};

Registry& registry() {
  static auto& instance = *new Registry; // Never freed: Registrations are statics too.
  return instance;
}

int vector_size_for(Operands operands, const ops::Choices& choices) {
  int widest = operands.empty() ? 1 : max_lanes;
  for (const Tensor& operand : operands) {
    widest = std::min(widest, widest_vector(operand));
  }
  return choices.vector_size.value_or(widest);
}

OperationEntry user_entry(std::string name, std::string summary, std::size_t operand_count,
                          ops::Registration::Launcher launcher) {
  return {.name = std::move(name),
          .summary = std::move(summary),
          .operand_count = operand_count,
          .plan =
              [](const Device& /*device*/, Operands operands, const ops::Choices& choices) {
                return fmt::format("vectors of {}", vector_size_for(operands, choices));
              },
          .run =
              [launch = std::move(launcher)](const Stream& stream, Operands operands,
                                             const ops::Choices& choices) {
                return launch(stream, operands, vector_size_for(operands, choices));
              }};
}

void check_output_count(std::string_view operation, std::size_t results, std::size_t outputs) {
  if (results != outputs) {
    fail(ErrorKind::InvalidArgument, "{} has {} result{}; give an output for each, and not {}",
         operation, results, results == 1 ? "" : "s", outputs);
  }
}

void copy_results(std::string_view operation, const Stream& stream, Operands results,
                  Operands outputs) {
  check_output_count(operation, results.size(), outputs.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (outputs[i].dtype() != results[i].dtype() || outputs[i].shape() != results[i].shape()) {
      fail(ErrorKind::InvalidArgument,
           "a result of {}, {}, cannot be written to {}; give an output of its dtype and shape",
           operation, describe(results[i]), describe(outputs[i]));
    }
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    ops::copy(stream, results[i], outputs[i]);
  }
}

} // namespace
} // namespace detail

namespace ops {

Operation::Operation(detail::OperationEntry entry)
    : entry_(std::make_unique<detail::OperationEntry>(std::move(entry))) {}

Operation::~Operation() = default;

std::string_view Operation::name() const { return entry_->name; }

std::string_view Operation::summary() const { return entry_->summary; }

std::size_t Operation::operand_count() const { return entry_->operand_count; }

bool Operation::takes(Option option) const {
  return std::ranges::count(entry_->options, option) > 0;
}

std::vector<std::string> Operation::strategies() const { return entry_->strategies; }

std::string Operation::plan(const Device& device, std::span<const Tensor> operands,
                            const Choices& choices) const {
  check(operands, choices);
  return entry_->plan(device, operands, choices);
}

Tensor Operation::run(const Stream& stream, std::span<const Tensor> operands,
                      const Choices& choices) const {
  const std::vector<Tensor> results = run_all(stream, operands, choices);
  if (results.size() != 1) {
    detail::fail(ErrorKind::InvalidArgument, "{} has {} results; call run_all", name(),
                 results.size());
  }
  return results.front();
}

std::vector<Tensor> Operation::run_all(const Stream& stream, std::span<const Tensor> operands,
                                       const Choices& choices) const {
  check(operands, choices);
  return entry_->run(stream, operands, choices);
}

void Operation::run_into(const Stream& stream, std::span<const Tensor> operands,
                         std::span<const Tensor> outputs, const Choices& choices) const {
  if (!entry_->run_into) {
    return detail::copy_results(name(), stream, run_all(stream, operands, choices), outputs);
  }
  check(operands, choices);
  detail::check_output_count(name(), 1, outputs.size());
  entry_->run_into(stream, operands, outputs.front(), choices);
}

void Operation::check(std::span<const Tensor> operands, const Choices& choices) const {
  const std::size_t wanted = operand_count();
  if (operands.size() != wanted) {
    detail::fail(ErrorKind::InvalidArgument, "{} takes {} operand{}, not {}", name(), wanted,
                 wanted == 1 ? "" : "s", operands.size());
  }
  if (!choices.strategy.empty() && entry_->strategies.empty()) {
    detail::fail(ErrorKind::InvalidArgument, "{} has no strategies, so it cannot take {}", name(),
                 detail::quote(choices.strategy));
  }
  const auto check_option = [&](Option option, bool is_given, std::string_view field) {
    if (is_given && !takes(option)) {
      detail::fail(ErrorKind::InvalidArgument, "{} takes no {}; leave it out", name(), field);
    }
  };
  check_option(Option::Axes, choices.axes.has_value(), "axes");
  check_option(Option::Keepdims, choices.keepdims, "keepdims");
  check_option(Option::OutDType, choices.out_dtype.has_value(), "out_dtype");
  check_option(Option::Eps, choices.eps.has_value(), "eps");
  check_option(Option::Bias, choices.bias.has_value(), "bias");
  check_option(Option::Activation, choices.activation.has_value(), "activation");
  check_option(Option::Tf32, choices.tf32, "tf32");
  check_option(Option::Stride, choices.stride.has_value(), "stride");
  check_option(Option::Padding, choices.padding.has_value(), "padding");
  check_option(Option::PaddingAfter, choices.padding_after.has_value(), "padding_after");
  check_option(Option::Dilation, choices.dilation.has_value(), "dilation");
  check_option(Option::Groups, choices.groups.has_value(), "groups");
  check_option(Option::Layout, choices.layout.has_value(), "layout");
  check_option(Option::Residual, choices.residual.has_value(), "residual");
}

Registration::Registration(std::string name, std::string summary, std::size_t operand_count,
                           Launcher launcher)
    : operation_(std::make_unique<Operation>(detail::user_entry(
          std::move(name), std::move(summary), operand_count, std::move(launcher)))) {
  detail::Registry& registry = detail::registry();
  const std::scoped_lock lock(registry.mutex);
  registry.entries.insert(registry.entries.begin(), operation_.get());
}

Registration::~Registration() {
  detail::Registry& registry = detail::registry();
  const std::scoped_lock lock(registry.mutex);
  std::erase(registry.entries, operation_.get());
}

std::vector<const Operation*> operations() {
  detail::Registry& registry = detail::registry();
  const std::scoped_lock lock(registry.mutex);
  std::vector<const Operation*> sorted = registry.entries;
  std::ranges::stable_sort(sorted, {}, &Operation::name);
  sorted.erase(std::ranges::unique(sorted, {}, &Operation::name).begin(), sorted.end());
  return sorted;
}

const Operation& find_operation(std::string_view name) {
  {
    detail::Registry& registry = detail::registry();
    const std::scoped_lock lock(registry.mutex);
    const auto found = std::ranges::find(registry.entries, name, &Operation::name);
    if (found != registry.entries.end()) {
      return **found;
    }
  }
  std::string names;
  for (const Operation* operation : operations()) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", operation->name());
  }
  detail::fail(ErrorKind::InvalidArgument, "there is no operation {}; name one of {}",
               detail::quote(name), names);
}

} // namespace ops
} // namespace kiln

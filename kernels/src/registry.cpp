// The list of named operations: the library's, and those that users register.
#include "ir/src/fail.hpp"
#include "ir/src/text/quote.hpp"
#include "kernels/src/operations.hpp"

#include <algorithm>
#include <mutex>

namespace kiln {
namespace detail {
namespace {

struct Registry {
  std::mutex mutex;
  /// The latest is first.
  std::vector<const ops::Operation*> entries{&gelu_operation(), &sum_operation()};
};

Registry& registry() {
  static auto& instance = *new Registry; // Never freed: Registrations are statics too.
  return instance;
}

void check_operand_count(const ops::Operation& operation, std::span<const Tensor> operands) {
  const std::size_t wanted = operation.operand_count();
  if (operands.size() != wanted) {
    fail(ErrorKind::InvalidArgument, "{} takes {} operand{}, not {}", operation.name(), wanted,
         wanted == 1 ? "" : "s", operands.size());
  }
}

class UserOperation final : public LibraryOperation {
public:
  UserOperation(std::string name, std::string summary, std::size_t operand_count,
                ops::Registration::Launcher launcher)
      : name_(std::move(name)), summary_(std::move(summary)), operand_count_(operand_count),
        launcher_(std::move(launcher)) {}

  [[nodiscard]] std::string_view name() const override { return name_; }
  [[nodiscard]] std::string_view summary() const override { return summary_; }
  [[nodiscard]] std::size_t operand_count() const override { return operand_count_; }
  [[nodiscard]] std::vector<std::string> strategies() const override { return {}; }

  [[nodiscard]] std::string plan(const Target& /*target*/, std::span<const Tensor> operands,
                                 const ops::Choices& choices) const override {
    return fmt::format("vectors of {}", vector_size(operands, choices));
  }

  [[nodiscard]] Tensor run(const Stream& stream, std::span<const Tensor> operands,
                           const ops::Choices& choices) const override {
    const std::vector<Tensor> results = run_all(stream, operands, choices);
    if (results.size() != 1) {
      fail(ErrorKind::InvalidArgument, "{} has {} results; call run_all", name_, results.size());
    }
    return results.front();
  }

  [[nodiscard]] std::vector<Tensor> run_all(const Stream& stream, std::span<const Tensor> operands,
                                            const ops::Choices& choices) const override {
    return launcher_(stream, operands, vector_size(operands, choices));
  }

private:
  [[nodiscard]] int vector_size(std::span<const Tensor> operands,
                                const ops::Choices& choices) const {
    check_operand_count(*this, operands);
    if (!choices.strategy.empty()) {
      fail(ErrorKind::InvalidArgument, "{} has no strategies, so it cannot take {}", name_,
           quote(choices.strategy));
    }
    int widest = operands.empty() ? 1 : max_lanes;
    for (const Tensor& operand : operands) {
      widest = std::min(widest, widest_vector(operand));
    }
    return choices.vector_size.value_or(widest);
  }

  std::string name_;
  std::string summary_;
  std::size_t operand_count_;
  ops::Registration::Launcher launcher_;
};

} // namespace

const Tensor& only_operand(const ops::Operation& operation, std::span<const Tensor> operands) {
  check_operand_count(operation, operands);
  return operands.front();
}

} // namespace detail

namespace ops {

Registration::Registration(std::string name, std::string summary, std::size_t operand_count,
                           Launcher launcher)
    : operation_(std::make_unique<detail::UserOperation>(std::move(name), std::move(summary),
                                                         operand_count, std::move(launcher))) {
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
  std::string names;
  for (const Operation* operation : operations()) {
    if (operation->name() == name) {
      return *operation;
    }
    names += fmt::format("{}{}", names.empty() ? "" : ", ", operation->name());
  }
  detail::fail(ErrorKind::InvalidArgument, "there is no operation {}; name one of {}",
               detail::quote(name), names);
}

} // namespace ops
} // namespace kiln

// Keeps an expansion open, and computes the integers in it that the host can know.
#include "ir/src/default_float_environment.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"
#include "ir/src/function/fingerprint.hpp"
#include "ir/src/ops/evaluate.hpp"
#include "ir/src/ops/op_table.hpp"
#include "runtime/src/device/launch.hpp"

#include <kiln/frontend/tracer.hpp>

namespace kiln {
namespace detail {
namespace {

class HostEvaluator {
public:
  HostEvaluator(const Function& function, const KernelArguments& arguments)
      : function_(function), arguments_(arguments) {}

  [[nodiscard]] std::optional<std::uint64_t> bits_of(const Instruction& instruction) const {
    if (instruction.op == Op::Constant) {
      return constant_value(instruction).bits();
    }
    if (instruction.op == Op::Parameter) {
      return arguments_.scalars.span()[position_of(instruction)]->bits();
    }
    if (is_tensor_fact(instruction.op)) {
      const Tensor& tensor =
          *arguments_.tensors.span()[position_of(function_[instruction.operands[0]])];
      const auto axis = instruction.attributes.empty() ? 0 : instruction.attributes[0];
      return fact_about(tensor, instruction.op, static_cast<int>(axis));
    }
    return is_elementwise(instruction.op) ? computed(instruction) : std::nullopt;
  }

private:
  /// Among the tensors, or among the scalars.
  [[nodiscard]] std::size_t position_of(const Instruction& parameter) const {
    return static_cast<std::size_t>(
        std::count_if(function_.instructions.data(), &parameter, [&](const Instruction& earlier) {
          return is_tensor(earlier.type) == is_tensor(parameter.type);
        }));
  }

  [[nodiscard]] std::optional<std::uint64_t> computed(const Instruction& instruction) const {
    std::array<std::uint64_t, 3> operands{};
    for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
      const std::optional<std::uint64_t> operand = bits_of(function_[instruction.operands[i]]);
      if (!operand) {
        return std::nullopt;
      }
      operands.at(i) = *operand;
    }
    std::uint64_t result = 0;
    evaluate(instruction.op, function_.lowered(function_[instruction.operands[0]].type.dtype),
             function_.lowered(instruction.type.dtype),
             {.result = {&result, 1}, .operands = {operands.data(), &operands[1], &operands[2]}});
    return result;
  }

  const Function& function_;
  const KernelArguments& arguments_;
};

} // namespace

} // namespace detail

struct Tracer::State {
  State(const Target& target, std::string_view kernel)
      : name(kernel),
        expansion(std::make_shared<detail::Expansion>(detail::inlined_header(name, target))),
        declarer(expansion->builder(), name, {}, {}), scope(expansion->builder()) {}

  detail::DefaultFloatEnvironment environment;
  std::string name;
  std::shared_ptr<detail::Expansion> expansion;
  Declarer declarer;
  Scope scope;
};

Tracer::Tracer(const Target& target, std::string_view name)
    : state_(std::make_unique<State>(target, name)) {}

Tracer::~Tracer() { state_->expansion->abandon(); }

Declarer& Tracer::declarer() { return state_->declarer; }

Scope& Tracer::scope() { return state_->scope; }

Number Tracer::unknown(StorageType dtype, int lanes) const {
  return Var(state_->scope.constant(0, dtype, lanes)).get();
}

void Tracer::keep(const Number& result) const {
  state_->expansion->add_result(result.value(), result.value().location());
}

std::optional<std::int64_t> Tracer::evaluate(const Int& value,
                                             const KernelArguments& arguments) const {
  const detail::Function& function = state_->expansion->function();
  const auto takes_tensor = [&](detail::ValueId id) {
    return detail::is_tensor(function[id].type);
  };
  const auto tensors = std::ranges::count_if(function.parameters(), takes_tensor);
  if (tensors != std::ssize(arguments.tensors) ||
      std::ssize(function.parameters()) - tensors != std::ssize(arguments.scalars)) {
    fail(ErrorKind::InvalidArgument, "these are not the arguments that {} declared", state_->name);
  }
  return detail::HostEvaluator(function, arguments)
      .bits_of(state_->expansion->definition(value.value(), value.value().location()));
}

Fingerprint Tracer::fingerprint() const {
  return detail::fingerprint_of(state_->expansion->function());
}

} // namespace kiln

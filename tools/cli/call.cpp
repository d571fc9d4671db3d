// Calls an operation of the registry.
#include "call.hpp"

#include "kir_file.hpp"
#include "operands.hpp"
#include "operation_options.hpp"

#include <fmt/core.h>
#include <llvm/ADT/STLExtras.h>

namespace kiln::cli {
namespace {

class OperationCall final : public Call {
public:
  explicit OperationCall(const Arguments& arguments)
      : arguments_(arguments), operation_(named_operation(arguments)) {
    try {
      operation_.check_operand_count(arguments.operands.size());
    } catch (const Error& error) {
      throw UsageError(error.what());
    }
    if (arguments.grid) {
      throw UsageError(
          fmt::format("{} chooses its own grid; --grid is for a .kir file", operation_.name()));
    }
    for (const GivenOption& option : arguments.options) {
      const bool is_file = checked_option(option, operation_.name(), operation_.options()).type ==
                           ops::OptionType::Function;
      values_.push_back(is_file ? ops::OptionValue(Elementwise(TracedFunction::parse(
                                      read_kir_text(option.text), option.text)))
                                : option.text);
    }
  }

  [[nodiscard]] std::string name() const override { return operation_.name(); }

  [[nodiscard]] std::vector<Array> load(const Stream& stream) const override {
    std::vector<Array> arrays;
    arrays.reserve(arguments_.operands.size());
    for (const std::string& operand : arguments_.operands) {
      arrays.push_back(load_operand(operand, arrays.size(), arguments_.dtype, stream));
    }
    for (const GivenOption& option : arguments_.options) {
      if (is_tensor(option)) { // `--dtype` is for the operands, which may be too narrow for it.
        arrays.push_back(load_operand(option.text, arrays.size(), std::nullopt, stream));
      }
    }
    return arrays;
  }

  [[nodiscard]] std::string plan(const Device& device,
                                 std::span<const Tensor> tensors) const override {
    return operation_.describe(device, operands_among(tensors), choices_with(tensors));
  }

  [[nodiscard]] std::vector<Result> run(const Stream& stream,
                                        std::span<const Tensor> tensors) const override {
    std::vector<Result> results;
    for (const Tensor& tensor :
         operation_.run_all(stream, operands_among(tensors), choices_with(tensors))) {
      results.push_back({fmt::format("result {}", results.size() + 1), tensor});
    }
    return results;
  }

private:
  [[nodiscard]] bool is_tensor(const GivenOption& option) const {
    return takes_tensors(checked_option(option, operation_.name(), operation_.options()));
  }

  [[nodiscard]] std::span<const Tensor> operands_among(std::span<const Tensor> tensors) const {
    return tensors.first(arguments_.operands.size());
  }

  [[nodiscard]] ops::Choices choices_with(std::span<const Tensor> tensors) const {
    ops::Choices choices = arguments_.choices;
    std::size_t next = arguments_.operands.size();
    for (const auto [option, value] : llvm::zip(arguments_.options, values_)) {
      choices.options.push_back({option.name, is_tensor(option) ? tensors[next++] : value});
    }
    return choices;
  }

  const Arguments& arguments_;
  const ops::Operation& operation_;
  /// For each option, its text, or the function in the file that it names.
  std::vector<ops::OptionValue> values_;
};

} // namespace

const ops::Operation& named_operation(const Arguments& arguments) {
  try {
    return ops::find_operation(arguments.subject);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

std::unique_ptr<Call> make_call(const Arguments& arguments) {
  if (is_kir_file(arguments.subject)) {
    return make_kir_call(arguments);
  }
  return std::make_unique<OperationCall>(arguments);
}

} // namespace kiln::cli

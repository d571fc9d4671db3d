// Calls an operation of the registry.
#include "call.hpp"

#include "kir_file.hpp"
#include "operands.hpp"
#include "operation_options.hpp"

#include <fmt/core.h>

namespace kiln::cli {
namespace {

class OperationCall final : public Call {
public:
  explicit OperationCall(const Arguments& arguments)
      : arguments_(arguments), operation_(named_operation(arguments)) {
    const std::size_t wanted = operation_.operand_count();
    if (arguments.operands.size() != wanted) {
      throw UsageError(fmt::format("{} takes {} operand{}, not {}", operation_.name(), wanted,
                                   wanted == 1 ? "" : "s", arguments.operands.size()));
    }
    if (arguments.grid) {
      throw UsageError(
          fmt::format("{} chooses its own grid; --grid is for a .kir file", operation_.name()));
    }
    refuse_other_options(arguments, operation_.name(), options_of(operation_));
  }

  [[nodiscard]] std::string name() const override { return std::string(operation_.name()); }

  [[nodiscard]] std::vector<Array> load(const Stream& stream) const override {
    std::vector<Array> arrays;
    arrays.reserve(arguments_.operands.size());
    for (const std::string& operand : arguments_.operands) {
      arrays.push_back(load_operand(operand, arrays.size(), arguments_.dtype, stream));
    }
    for (const std::optional<std::string>& addend : {arguments_.bias, arguments_.residual}) {
      if (addend) { // `--dtype` is for the factors, which may be too narrow for what is added.
        arrays.push_back(load_operand(*addend, arrays.size(), std::nullopt, stream));
      }
    }
    return arrays;
  }

  [[nodiscard]] std::string plan(const Device& device,
                                 std::span<const Tensor> tensors) const override {
    return operation_.plan(device, operands_among(tensors), choices_with(tensors));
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
  [[nodiscard]] std::span<const Tensor> operands_among(std::span<const Tensor> tensors) const {
    return tensors.first(operation_.operand_count());
  }

  [[nodiscard]] ops::Choices choices_with(std::span<const Tensor> tensors) const {
    ops::Choices choices = arguments_.choices;
    if (arguments_.bias) {
      choices.bias = tensors[operation_.operand_count()];
    }
    if (arguments_.residual) {
      choices.residual = tensors.back();
    }
    return choices;
  }

  const Arguments& arguments_;
  const ops::Operation& operation_;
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

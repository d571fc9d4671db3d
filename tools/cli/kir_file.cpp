// Reads a .kir file, and holds the command line's operands against its parameters.
#include "kir_file.hpp"

#include "fail.hpp"
#include "input.hpp"
#include "npy.hpp"
#include "operands.hpp"
#include "operation_options.hpp"
#include "output.hpp"

#include <llvm/ADT/StringRef.h>

namespace kiln::cli {
namespace {

using ir::Space;

/// Each element as a literal would be converted, so that none changes by more than rounding.
Array convert_in_range(const Array& array, StorageType dtype) {
  Array result{dtype, array.shape, std::vector<std::byte>(array.size() * size_of(dtype))};
  for (std::size_t i = 0; i < array.size(); ++i) {
    Scalar(array[i], dtype, Location{}).write(&result.bytes[i * size_of(dtype)]);
  }
  return result;
}

class KirCall final : public Call {
public:
  explicit KirCall(const Arguments& arguments)
      : arguments_(arguments), kernel_(read_kir(arguments.subject)),
        parameters_(kernel_.parameters()) {}

  [[nodiscard]] std::string name() const override { return kernel_.name(); }

  [[nodiscard]] std::string architecture() const override { return kernel_.target().name(); }

  [[nodiscard]] std::vector<Array> load(const Stream& stream) const override {
    check_operand_count();
    std::vector<Array> arrays;
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (parameters_[i].type.space != Space::Value) {
        arrays.push_back(naming_operand(i, [&] { return load_tensor(i, stream); }));
      }
    }
    return arrays;
  }

  [[nodiscard]] std::string plan(const Device& /*device*/,
                                 std::span<const Tensor> tensors) const override {
    const Dim3 cubes = grid(tensors);
    return fmt::format("{}x{}x{} cubes of {} units", cubes.x, cubes.y, cubes.z,
                       kernel_.cube_dim().count());
  }

  [[nodiscard]] std::vector<Result> run(const Stream& stream,
                                        std::span<const Tensor> tensors) const override {
    std::vector<IrKernel::Argument> launched;
    std::vector<Result> results;
    auto tensor = tensors.begin();
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const ir::Type type = parameters_[i].type;
      if (type.space == Space::Value) {
        launched.emplace_back(
            naming_operand(i, [&] { return parse_scalar(arguments_.operands[i], type.dtype); }));
        continue;
      }
      if (type.space == Space::Out) {
        results.push_back({label(i), *tensor});
      }
      launched.emplace_back(*tensor++);
    }
    kernel_.launch(stream, grid(tensors), launched, Location{});
    return results;
  }

  [[nodiscard]] bool compile_alone(const Device& device) const override {
    if (arguments_.operands.empty()) {
      kernel_.compile(device);
    }
    return arguments_.operands.empty();
  }

private:
  [[nodiscard]] std::string label(std::size_t i) const {
    return parameters_[i].name.empty() ? fmt::format("parameter {}", i + 1) : parameters_[i].name;
  }

  template <class Action>
  auto naming_operand(std::size_t i, const Action& action) const -> decltype(action()) {
    try {
      return action();
    } catch (const Error& error) {
      fail("the operand for {} ({}): {}", label(i), to_string(parameters_[i].type), error.what());
    }
  }

  void check_operand_count() const {
    if (arguments_.operands.size() == parameters_.size()) {
      return;
    }
    std::string wanted;
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      wanted +=
          fmt::format("{}{} ({})", i == 0 ? ": " : ", ", label(i), to_string(parameters_[i].type));
    }
    throw UsageError(fmt::format("{} takes {} operand{}, not {}{}", arguments_.subject,
                                 parameters_.size(), parameters_.size() == 1 ? "" : "s",
                                 arguments_.operands.size(), wanted));
  }

  [[nodiscard]] Array load_tensor(std::size_t i, const Stream& stream) const {
    const std::string& operand = arguments_.operands[i];
    const ir::Type type = parameters_[i].type;
    if (!is_spec(operand)) {
      Array array = read_npy(operand);
      if (array.dtype == type.dtype) {
        return array;
      }
      Array converted = convert_in_range(array, type.dtype);
      note(fmt::format("{} is converted from {} to {}", operand, name_of(array.dtype),
                       name_of(type.dtype)));
      return converted;
    }
    if (parse_spec(operand).dtype != type.dtype) {
      fail("{} has another dtype, and a .kir file fixes its own; start the spec with {}:", operand,
           name_of(type.dtype));
    }
    return type.space == Space::Out ? zeros_for(operand, stream)
                                    : load_operand(operand, i, std::nullopt, stream);
  }

  /// Unless given, it has a unit for each vector of the longest tensor, in whole clusters.
  [[nodiscard]] Dim3 grid(std::span<const Tensor> tensors) const {
    if (arguments_.grid) {
      return *arguments_.grid;
    }
    std::int64_t vectors = 1;
    auto tensor = tensors.begin();
    for (const IrKernel::Parameter& parameter : parameters_) {
      if (parameter.type.space != Space::Value) {
        vectors = std::max(vectors, tensor++->size() / parameter.type.lanes);
      }
    }
    const Dim3 cluster = kernel_.cluster_dim();
    const std::int64_t units = kernel_.cube_dim().count() * cluster.count();
    return {(((vectors - 1) / units) + 1) * cluster.x, cluster.y, cluster.z};
  }

  const Arguments& arguments_;
  IrKernel kernel_;
  std::vector<IrKernel::Parameter> parameters_;
};

} // namespace

bool is_kir_file(const std::string& subject) {
  if (subject.find(".py:") != std::string::npos) {
    return false; // The Python package has registered it as an operation.
  }
  return subject == "-" || llvm::StringRef(subject).ends_with_insensitive(".kir") ||
         llvm::StringRef(subject).contains('/');
}

std::string read_kir_text(const std::string& path) {
  try {
    // One byte more than the limit is enough for the parser to refuse it.
    return std::string(
        as_text(Input(path, "name a .kir file").read_up_to(IrKernel::max_text_bytes + 1)));
  } catch (const Error& error) {
    fail("cannot read {}: {}", path, error.what());
  }
}

IrKernel read_kir(const std::string& path) {
  return IrKernel::parse(read_kir_text(path), path == "-" ? "<stdin>" : path);
}

void refuse_kir_choices(const Arguments& arguments) {
  if (arguments.dtype || arguments.choices.vector_size || !arguments.choices.strategy.empty()) {
    throw UsageError("a .kir file fixes its dtypes, vector sizes and strategy; drop --dtype, "
                     "--vector and --strategy");
  }
}

std::unique_ptr<Call> make_kir_call(const Arguments& arguments) {
  refuse_kir_choices(arguments);
  for (const GivenOption& option : arguments.options) {
    checked_option(option, "a .kir file", {});
  }
  return std::make_unique<KirCall>(arguments);
}

} // namespace kiln::cli

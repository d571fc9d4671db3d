// The library's own maps: gelu and the copies. Each has one function, so none needs a probe.
#include "ir/src/fail.hpp"
#include "kernels/src/elementwise/mapper.hpp"
#include "kernels/src/elementwise/output_checks.hpp"
#include "kernels/src/operations.hpp"
#include "runtime/src/memory/layout.hpp"

#include <kiln/frontend/language.hpp>
#include <kiln/kernels/gelu.hpp>
#include <kiln/kernels/map.hpp>

namespace kiln {
namespace detail {
namespace {

/// A function of one tensor, with its result converted to the output's dtype.
class UnaryMap {
public:
  UnaryMap(const std::string& name, Number (*function)(const Number&))
      : mapper_(name), function_(function) {}

  Tensor run(std::string_view operation, const Stream& stream, const TensorOrScalar& x,
             const Tensor& out, std::string_view strategy,
             std::optional<int> vector_size = {}) const {
    const Elementwise converted = [this, dtype = out.dtype()](const Number& value) {
      return cast(function_(value), dtype);
    };
    mapper_.run(stream, {.operation = operation,
                         .operands = {&x, 1},
                         .outputs = {&out, 1},
                         .function = [&](int lanes) { return KeyedFunction(converted, lanes); },
                         .strategy = strategy,
                         .vector_size = vector_size});
    return out;
  }

  /// For a new output of the same dtype, which a dry device stands in for.
  [[nodiscard]] std::string plan(std::string_view operation, const Device& device, const Tensor& x,
                                 const ops::Choices& choices) const {
    const TensorOrScalar operand = x;
    const Tensor out =
        Device::open("dry", {.bundles = std::vector<std::string>{}}).stream().empty_like(x);
    return mapper_.describe_plan(device, {.operation = operation,
                                          .operands = {&operand, 1},
                                          .outputs = {&out, 1},
                                          .function = nullptr,
                                          .strategy = choices.strategy,
                                          .vector_size = choices.vector_size});
  }

private:
  Mapper mapper_;
  Number (*function_)(const Number&);
};

const UnaryMap& copy_map() {
  static const auto& map = *new UnaryMap("copy", [](const Number& x) { return x; });
  return map;
}

const UnaryMap& gelu_map() {
  static const auto& map =
      *new UnaryMap("gelu", [](const Number& x) { return Number(ops::gelu(x.as<Float>())); });
  return map;
}

Tensor require_floats(const Tensor& x) {
  if (kind_of(x.dtype()) != Kind::Float) {
    fail(ErrorKind::InvalidArgument, "gelu takes floats, not {}; convert it to f32 first",
         describe(x));
  }
  return x;
}

void check_unary_output(std::string_view operation, const Tensor& x, const Tensor& out,
                        StorageType dtype) {
  const TensorOrScalar operand = x;
  check_elementwise_outputs(operation, {&operand, 1}, {&out, 1}, {&dtype, 1}, x.shape());
}

/// `view` gives what the map reads of the operand.
OperationEntry unary_entry(OperationEntry entry, const UnaryMap& (*map)(),
                           Tensor (*view)(const Tensor&)) {
  const std::string name = entry.name;
  entry.plan = [=](const Device& device, Operands operands, const ops::Choices& choices) {
    return map().plan(name, device, view(operands[0]), choices);
  };
  entry.run = [=](const Stream& stream, Operands operands, const ops::Choices& choices) {
    const Tensor x = view(operands[0]);
    return std::vector{
        map().run(name, stream, x, stream.empty_like(x), choices.strategy, choices.vector_size)};
  };
  entry.run_into = [=](const Stream& stream, Operands operands, const Tensor& out,
                       const ops::Choices& choices) {
    const Tensor x = view(operands[0]);
    check_unary_output(name, x, out, x.dtype());
    map().run(name, stream, x, out, choices.strategy, choices.vector_size);
  };
  return entry;
}

} // namespace

std::vector<OperationEntry> elementwise_operations() {
  const std::vector<std::string> flat{"heuristic", "autotune", "general", "flat",
                                      "flat,unroll=4,units=128"};
  std::vector<std::string> tiled = flat;
  tiled.insert(tiled.end(), {"tiles", "tiles,rows=32,columns=128,units=512"});
  return {unary_entry({.name = "gelu",
                       .summary = "x * (1 + erf(x / sqrt(2))) / 2 of each element",
                       .strategies = flat,
                       .plan = {},
                       .run = {}},
                      gelu_map, require_floats),
          unary_entry({.name = "transpose",
                       .summary = "a copy with the axes in reverse order",
                       .strategies = tiled,
                       .plan = {},
                       .run = {}},
                      copy_map, [](const Tensor& x) { return x.transpose(); })};
}

} // namespace detail

Tensor ops::gelu(const Stream& stream, const Tensor& x) {
  return detail::gelu_map().run("gelu", stream, detail::require_floats(x), stream.empty_like(x),
                                {});
}

void ops::gelu(const Stream& stream, const Tensor& x, const Tensor& out) {
  detail::check_unary_output("gelu", detail::require_floats(x), out, x.dtype());
  detail::gelu_map().run("gelu", stream, x, out, {});
}

Tensor ops::copy(const Stream& stream, const Tensor& x, const MapOptions& options) {
  return detail::copy_map().run("copy", stream, x, stream.empty_like(x), options.strategy);
}

void ops::copy(const Stream& stream, const Tensor& x, const Tensor& out,
               const MapOptions& options) {
  detail::check_unary_output("copy", x, out, out.dtype());
  detail::copy_map().run("copy", stream, x, out, options.strategy);
}

Tensor ops::cast(const Stream& stream, const Tensor& x, StorageType dtype,
                 const MapOptions& options) {
  return detail::copy_map().run("cast", stream, x, stream.empty(dtype, x.shape()),
                                options.strategy);
}

Tensor ops::transpose(const Stream& stream, const Tensor& x, const MapOptions& options) {
  const Tensor turned = x.transpose();
  return detail::copy_map().run("transpose", stream, turned, stream.empty_like(turned),
                                options.strategy);
}

void ops::transpose(const Stream& stream, const Tensor& x, const Tensor& out,
                    const MapOptions& options) {
  detail::check_unary_output("transpose", x.transpose(), out, out.dtype());
  detail::copy_map().run("transpose", stream, x.transpose(), out, options.strategy);
}

} // namespace kiln

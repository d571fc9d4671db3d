// Names a kernel and its parameters, and declares them.
#include "codegen/src/cuda/interface.hpp"

#include "codegen/src/cuda/fault_record.hpp"
#include "ir/src/ops/op_table.hpp"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>

namespace kiln::detail::cuda {
namespace {

constexpr std::size_t longest_label = 64;

static_assert(sizeof(FaultChannel) == fault_channel_bytes);

/// Whether units may pass data to each other through an output. `__restrict__` would let the
/// compiler move its accesses across a barrier or a fence.
bool communicates(Op op) {
  return is_atomic(op) || is_barrier(op) || op == Op::Fence ||
         (is_pipelining(op) && op != Op::Mma) || op == Op::Ptx;
}

bool has_op(const Function& function, llvm::function_ref<bool(Op)> test) {
  bool found = false;
  walk(function, function.body, [&](ValueId id) { found = found || test(function[id].op); });
  return found;
}

std::string field_name(const Function& function, const ScalarSlot& slot) {
  std::string name = parameter_name(function, slot.parameter);
  if (slot.op != Op::Parameter) {
    name += fmt::format("_{}", info(slot.op).name);
  }
  return slot.has_axis() ? name + std::to_string(slot.axis) : name;
}

std::string declare_scalars(Prelude& prelude, const Function& function,
                            const Signature& signature) {
  std::vector<ScalarSlot> slots = signature.scalars;
  std::ranges::sort(slots, {}, &ScalarSlot::offset);
  std::string text = "struct Scalars {\n";
  for (const ScalarSlot& slot : slots) {
    text += fmt::format("  {} {};\n", prelude.type(slot.dtype), field_name(function, slot));
  }
  return text +
         fmt::format("}};\nstatic_assert(sizeof(Scalars) == {});\n\n", signature.scalar_bytes);
}

} // namespace

std::string identifier(std::string prefix, std::string_view label) {
  bool starts_word = true;
  for (const char character : label.substr(0, longest_label)) {
    if (llvm::isAlnum(character)) {
      prefix += starts_word ? "_" : "";
      prefix += character;
    }
    starts_word = !llvm::isAlnum(character);
  }
  return prefix;
}

std::string entry_name(const Function& function) {
  return identifier("kiln", function.header.name);
}

std::string parameter_name(const Function& function, ValueId parameter) {
  return identifier(fmt::format("p{}", index_of(parameter)), function[parameter].name);
}

std::string read_scalar(const Function& function, const ScalarSlot& slot) {
  return "scalars." + field_name(function, slot);
}

std::string map_name(std::size_t slot) { return fmt::format("map{}", slot); }

bool has_constant_inputs(const Function& function, const Signature& signature) {
  // Else the compiler could move a load above the wait for the kernel that writes it.
  return !function.header.overlapping && !signature.starts_early;
}

std::string declare_kernel(Prelude& prelude, const Function& function, const Signature& signature) {
  const bool inputs_are_apart = has_constant_inputs(function, signature);
  const bool outputs_are_apart = inputs_are_apart && !has_op(function, communicates);
  std::vector<std::string> parameters;
  for (const TensorSlot& tensor : signature.tensors) {
    const Type type = function[tensor.parameter].type;
    const bool is_input = type.space == Space::In;
    const bool is_apart = is_input ? inputs_are_apart : outputs_are_apart;
    parameters.push_back(fmt::format("\n    {}{}* {}{}", is_input ? "const " : "",
                                     prelude.type(in_memory(type)), is_apart ? "__restrict__ " : "",
                                     parameter_name(function, tensor.parameter)));
  }
  for (std::size_t slot = 0; slot < signature.maps.size(); ++slot) {
    prelude.define(fmt::format("struct alignas({}) TensorMap {{ char bytes[{}]; }};",
                               tensor_map_alignment, tensor_map_bytes));
    parameters.push_back("\n    const __grid_constant__ TensorMap " + map_name(slot));
  }
  std::string text;
  if (!signature.scalars.empty()) {
    text = declare_scalars(prelude, function, signature);
    parameters.emplace_back("\n    const Scalars scalars");
  }
  if (signature.has_checks) {
    parameters.emplace_back("\n    const FaultChannel channel");
  }
  const Dim3 cluster = function.header.cluster_dim;
  const std::string clusters = cluster.count() == 1 ? ""
                                                    : fmt::format("__cluster_dims__({}, {}, {}) ",
                                                                  cluster.x, cluster.y, cluster.z);
  const std::string residency =
      signature.resident_cubes == 0 ? "" : fmt::format(", {}", signature.resident_cubes);
  const std::string limits =
      signature.register_limit != 0
          ? fmt::format("__maxnreg__({})", signature.register_limit)
          : fmt::format("__launch_bounds__({}{})", function.header.cube_dim.count(), residency);
  return text + fmt::format("extern \"C\" __global__ void {} {}{}({}) {{\n", limits, clusters,
                            entry_name(function), llvm::join(parameters, ","));
}

} // namespace kiln::detail::cuda

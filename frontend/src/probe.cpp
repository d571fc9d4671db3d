// Hashes a probe's instructions, and computes the integers that the host can know.
#include "frontend/src/probe.hpp"

#include "ir/src/ops/evaluate.hpp"
#include "ir/src/ops/op_table.hpp"
#include "runtime/src/device/launch.hpp"

#include <llvm/Support/xxhash.h>

namespace kiln::detail {
namespace {

class HostEvaluator {
public:
  HostEvaluator(const Function& function, const Arguments& arguments)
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
  const Arguments& arguments_;
};

} // namespace

Probe::Probe(const Target& target, std::string_view name)
    : expansion_(std::make_shared<Expansion>(FunctionHeader{
          .name = std::string(name), .target = target, .cube_dim = {0, 0, 0}, .index_dtype = i64})),
      declarer_(expansion_->builder(), expansion_->header().name, {}, {}),
      scope_(expansion_->builder()) {}

Number Probe::unknown(StorageType dtype, int lanes) const {
  return Var(scope_.constant(0, dtype, lanes)).get();
}

void Probe::keep(const Number& result) { const Var kept = result; }

std::optional<std::int64_t> Probe::evaluate(const Int& value, const Arguments& arguments) const {
  return HostEvaluator(expansion_->function(), arguments)
      .bits_of(expansion_->definition(value.value(), value.value().location()));
}

Fingerprint fingerprint_of(const Function& function) {
  Key bytes;
  for (const Instruction& instruction : function.instructions) {
    const Type type = instruction.type;
    add_constant(bytes, std::array{static_cast<int>(instruction.op), static_cast<int>(type.dtype),
                                   type.lanes, static_cast<int>(type.space)});
    add_constant(bytes, std::span(instruction.operands));
    add_constant(bytes, std::span(instruction.attributes));
    add_constant(bytes, instruction.blocks);
    add_constant(bytes, instruction.name);
  }
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(
      {reinterpret_cast<const std::uint8_t*>(bytes.span().data()), bytes.size()});
  return {hash.low64, hash.high64};
}

} // namespace kiln::detail

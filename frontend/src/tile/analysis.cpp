// Follows a value back through its operands.
#include "frontend/src/tile/analysis.hpp"

#include "ir/src/ops/evaluate.hpp"
#include "ir/src/ops/op_table.hpp"

#include <bit>

namespace kiln::detail {
namespace {

constexpr int most_zero_bits = 8;
/// How far back to look, which bounds the time.
constexpr int deepest_operand = 12;

int zero_bits(const Function& function, ValueId id, int depth) {
  const Instruction& value = function[id];
  if (depth == deepest_operand || kind_of(value.type.dtype) != Kind::Int) {
    return 0;
  }
  const auto of = [&](std::size_t i) { return zero_bits(function, value.operands[i], depth + 1); };
  switch (value.op) {
  case Op::Constant:
    return std::min(std::countr_zero(static_cast<std::uint64_t>(value.attributes[0])),
                    most_zero_bits);
  case Op::Cast:
  case Op::Negate: return of(0);
  case Op::Add:
  case Op::Subtract:
  case Op::Remainder:
  case Op::Min:
  case Op::Max: return std::min(of(0), of(1));
  case Op::Multiply: return std::min(of(0) + of(1), most_zero_bits);
  case Op::And: return std::max(of(0), of(1));
  case Op::ShiftLeft: {
    const Instruction& count = function[value.operands[1]];
    const std::int64_t bits = count.op == Op::Constant ? count.attributes[0] : 0;
    return std::min(of(0) + static_cast<int>(std::clamp<std::int64_t>(bits, 0, most_zero_bits)),
                    most_zero_bits);
  }
  case Op::Select: return std::min(of(1), of(2));
  case Op::For: return std::min(of(0), of(2));
  default: return 0;
  }
}

} // namespace

int known_multiple(const ir::Value& integer) {
  return 1 << zero_bits(Expansion::of(integer.builder()).function(), Expansion::id_of(integer), 0);
}

std::optional<ValueId> DivergenceFinder::find(const Expansion& expansion) {
  const auto [teams, depth] = expansion.teams();
  if (std::exchange(teams_, teams) != teams) {
    findings_.clear();
  }
  const Function& function = expansion.function();
  for (const auto [owner, block] : expansion.open_blocks().subspan(depth)) {
    const Instruction& branch = function[owner];
    const auto varies = [&](ValueId id) {
      return finding_of(function, id).agreement == Agreement::Varying;
    };
    const bool is_loop_body = branch.op == Op::While && block == 1;
    if (branch.op == Op::For ? varies(owner)
        : is_loop_body
            ? varies(branch.blocks[0].back())
            : (branch.op == Op::If || branch.op == Op::Guard) && varies(branch.operands[0])) {
      return owner;
    }
  }
  return std::nullopt;
}

const DivergenceFinder::Finding& DivergenceFinder::finding_of(const Function& function,
                                                              ValueId id) {
  // Operands come first, with no recursion, since a chain of them may be very long.
  for (std::vector pending{id}; !pending.empty();) {
    const ValueId next = pending.back();
    const std::size_t waiting = pending.size();
    for (const ValueId operand : function[next].operands) {
      if (!findings_.contains(operand)) {
        pending.push_back(operand);
      }
    }
    if (pending.size() == waiting) {
      if (!findings_.contains(next)) {
        findings_.emplace(next, examine(function, next));
      }
      pending.pop_back();
    }
  }
  return findings_.at(id);
}

DivergenceFinder::Finding DivergenceFinder::examine(const Function& function, ValueId id) {
  const Instruction& value = function[id];
  const Dim3 cube = function.header.cube_dim;
  std::vector<std::uint64_t> by_unit(cube.count());
  if (value.op == Op::Constant) {
    std::ranges::fill(by_unit, constant_value(value).bits());
    return from_values(std::move(by_unit));
  }
  if (value.op == Op::UnitPos) {
    for (std::int64_t unit = 0; unit < cube.count(); ++unit) {
      by_unit[unit] =
          std::array{unit % cube.x, unit / cube.x % cube.y, unit / cube.x / cube.y, unit}.at(
              value.attributes[0]);
    }
    return from_values(std::move(by_unit));
  }
  if (value.op == Op::AbsolutePos || value.op == Op::Elect) {
    return {Agreement::Varying};
  }
  const bool is_tensor_load =
      is_plain_load(value.op) && is_tensor(function[value.operands[0]].type);
  if (!is_tensor_load && value.op != Op::For && value.op != Op::Parameter &&
      value.op != Op::Bounded && !is_elementwise(value.op) &&
      info(value.op).effect != Effect::None) {
    return {Agreement::Unknown};
  }
  Agreement agreement = value.op == Op::Guard ? Agreement::Unknown : Agreement::Uniform;
  bool is_known = is_elementwise(value.op) && value.type.lanes == 1;
  for (const ValueId operand : value.operands) {
    agreement = std::max(agreement, findings_.at(operand).agreement);
    is_known = is_known && !findings_.at(operand).by_unit.empty();
  }
  if (!is_known) {
    return {agreement};
  }
  const auto operand = [&](std::size_t i) {
    return findings_.at(value.operands[std::min(i, value.operands.size() - 1)]).by_unit.data();
  };
  const auto exact = [](Type type) { return type.dtype == index_type ? i64 : type.dtype; };
  evaluate(value.op, exact(function[value.operands[0]].type), exact(value.type),
           {.result = by_unit, .operands = {operand(0), operand(1), operand(2)}});
  return from_values(std::move(by_unit));
}

DivergenceFinder::Finding DivergenceFinder::from_values(std::vector<std::uint64_t> by_unit) const {
  bool is_uniform = true;
  for (int member = 0; member < teams_.size * teams_.count; ++member) {
    const int unit = teams_.first + member;
    is_uniform = is_uniform && by_unit[unit] == by_unit[unit - (member % teams_.size)];
  }
  return {is_uniform ? Agreement::Uniform : Agreement::Varying, std::move(by_unit)};
}

} // namespace kiln::detail

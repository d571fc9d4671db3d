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

/// Whether no assignment to a variable was appended before this read of it.
bool has_first_value(const Function& function, ValueId read) {
  const ValueId variable = function[read].operands[0];
  const auto first = function.instructions.begin();
  return std::none_of(
      first + static_cast<std::ptrdiff_t>(index_of(variable)),
      first + static_cast<std::ptrdiff_t>(index_of(read)),
      [&](const Instruction& each) { return each.op == Op::Set && each.operands[0] == variable; });
}

} // namespace

int known_multiple(const ir::Value& integer) {
  return 1 << zero_bits(Expansion::of(integer.builder()).function(), Expansion::id_of(integer), 0);
}

void DivergenceFinder::note_jump(const Expansion& expansion, Op jump) {
  const std::span<const Expansion::OpenBlock> open = expansion.open_blocks();
  const auto loop =
      std::ranges::find_if(open.rbegin(), open.rend(), [&](Expansion::OpenBlock each) {
        return is_loop(expansion.function()[each.owner].op);
      });
  const bool ends_lap = jump != Op::Return && loop != open.rend();
  jumps_.push_back(
      {ends_lap ? std::optional(loop->owner) : std::nullopt, {open.begin(), open.end()}});
}

std::optional<ValueId> DivergenceFinder::find(const Expansion& expansion) {
  const std::span<const Expansion::OpenBlock> open = expansion.open_blocks();
  const auto open_block_of = [&](ValueId owner) {
    return std::ranges::find(open, owner, &Expansion::OpenBlock::owner);
  };
  const auto is_other_arm = [&](Expansion::OpenBlock each) {
    const auto own = open_block_of(each.owner);
    return own != open.end() && own->block != each.block;
  };
  std::optional<ValueId> found = find_among(expansion, open);
  for (const Jump& jump : jumps_) {
    if (!found && (!jump.loop || open_block_of(*jump.loop) != open.end()) &&
        std::ranges::none_of(jump.blocks, is_other_arm)) {
      found = find_among(expansion, jump.blocks);
    }
  }
  return found;
}

std::optional<ValueId> DivergenceFinder::find_among(const Expansion& expansion,
                                                    std::span<const Expansion::OpenBlock> blocks) {
  for (const auto [owner, block] : blocks) {
    const Instruction& branch = expansion.function()[owner];
    const bool has_condition = branch.op == Op::If || branch.op == Op::Guard;
    if ((branch.op == Op::For && varies(expansion, owner)) ||
        (has_condition && varies(expansion, branch.operands[0])) ||
        (branch.op == Op::While && block == 1 && varies(expansion, branch.blocks[0].back()))) {
      return owner;
    }
  }
  return std::nullopt;
}

bool DivergenceFinder::varies(const Expansion& expansion, ValueId id) {
  if (std::exchange(teams_, expansion.teams()) != expansion.teams()) {
    findings_.clear();
  }
  return finding_of(expansion.function(), id).agreement == Agreement::Varying;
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
  if (value.op == Op::UnitPos || value.op == Op::AbsolutePos) {
    for (std::int64_t unit = 0; unit < cube.count(); ++unit) {
      by_unit[unit] =
          std::array{unit % cube.x, unit / cube.x % cube.y, unit / cube.x / cube.y, unit}.at(
              value.attributes[0]);
    }
    return from_values(std::move(by_unit), value.op == Op::AbsolutePos);
  }
  if (value.op == Op::Elect ||
      (value.op == Op::Get && has_first_value(function, id) &&
       findings_.at(function[value.operands[0]].operands[0]).agreement == Agreement::Varying)) {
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
  bool is_of_first_cube = false;
  for (const ValueId operand : value.operands) {
    const Finding& own = findings_.at(operand);
    agreement = std::max(agreement, own.agreement);
    is_known = is_known && !own.by_unit.empty();
    is_of_first_cube = is_of_first_cube || own.is_of_first_cube;
  }
  // Of such values, only a quotient shows what other cubes get, as in `absolute_pos() / 32`.
  const bool divides = value.op == Op::Divide || value.op == Op::ShiftRight || value.op == Op::Cast;
  if (!is_known || (is_of_first_cube && !divides)) {
    return {agreement};
  }
  const auto operand = [&](std::size_t i) {
    return findings_.at(value.operands[std::min(i, value.operands.size() - 1)]).by_unit.data();
  };
  const auto exact = [](Type type) { return type.dtype == index_type ? i64 : type.dtype; };
  evaluate(value.op, exact(function[value.operands[0]].type), exact(value.type),
           {.result = by_unit, .operands = {operand(0), operand(1), operand(2)}});
  return from_values(std::move(by_unit), is_of_first_cube);
}

DivergenceFinder::Finding DivergenceFinder::from_values(std::vector<std::uint64_t> by_unit,
                                                        bool is_of_first_cube) const {
  bool is_uniform = true;
  for (int member = 0; member < teams_.size * teams_.count; ++member) {
    const int unit = teams_.first + member;
    is_uniform = is_uniform && by_unit[unit] == by_unit[unit - (member % teams_.size)];
  }
  return {is_uniform ? Agreement::Uniform : Agreement::Varying, std::move(by_unit),
          is_of_first_cube};
}

} // namespace kiln::detail

// Narrows intervals by conditions, and takes that back where their blocks end.
#include "ir/src/passes/known_ranges.hpp"

#include "ir/src/ops/op_table.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

/// How deep into a condition's `and`, `or` and `not` to look, which keeps a walk linear. A view's
/// test has two comparisons for each axis.
constexpr int deepest_condition = 8;

} // namespace

bool KnownRanges::is_inside(ValueId value, const Extent& extent) const {
  return ((*this)[value].lowest >= 0 && limits_.contains({value, extent})) ||
         limits_.contains({.value = value, .extent = extent, .is_assumed = true});
}

void KnownRanges::assume_inside(ValueId value, ValueId length) {
  if (const std::optional<Extent> extent = extent_over(length)) {
    add_limit({.value = value, .extent = *extent, .is_assumed = true});
  }
}

void KnownRanges::enter(ValueId owner, std::size_t block) {
  const Instruction& instruction = function_[owner];
  if (instruction.op == Op::If || instruction.op == Op::Guard) {
    assume(instruction.operands[0], block == 0 ? Truth::True : Truth::False, deepest_condition);
  } else if (instruction.op == Op::For && (*this)[instruction.operands[2]].lowest > 0) {
    assume_order(owner, Comparison::Less, instruction.operands[1]);
  }
}

void KnownRanges::step_past(const Instruction& owner) {
  if (owner.op == Op::If && !owner.blocks[0].empty() &&
      is_jump(function_[owner.blocks[0].back()].op)) {
    assume(owner.operands[0], Truth::False, deepest_condition);
  }
}

void KnownRanges::assume(ValueId id, Truth truth, int depth) {
  const bool holds = truth == Truth::True;
  const Instruction& condition = function_[id];
  const llvm::ArrayRef<ValueId> operands = condition.operands;
  const Op op = condition.op;
  if (depth > 0 && (op == Op::Not || op == (holds ? Op::And : Op::Or))) {
    for (const ValueId part : operands) {
      assume(part, holds != (op == Op::Not) ? Truth::True : Truth::False, depth - 1);
    }
  } else if ((op == Op::Less || op == Op::LessEqual || op == Op::Greater ||
              op == Op::GreaterEqual) &&
             kind_of(function_[operands[0]].type.dtype) == Kind::Int) {
    const bool rises = (op == Op::Less || op == Op::LessEqual) == holds;
    const bool is_strict = (op == Op::Less || op == Op::Greater) == holds;
    assume_order(operands[rises ? 0 : 1], is_strict ? Comparison::Less : Comparison::LessEqual,
                 operands[rises ? 1 : 0]);
  }
}

void KnownRanges::assume_order(ValueId low, Comparison comparison, ValueId high) {
  const int gap = comparison == Comparison::Less ? 1 : 0;
  narrow(low, {(*this)[low].lowest, (*this)[high].highest - gap},
         gap > 0 ? extent_over(high) : std::nullopt);
  narrow(high, {(*this)[low].lowest + gap, (*this)[high].highest});
}

void KnownRanges::narrow(ValueId value, Interval bounds, std::optional<Extent> extent) {
  // A cast of a cast is left alone, so that a chain of them costs no more than one.
  for (const std::optional<ValueId> id : {std::optional(value), source_of(value)}) {
    if (id) {
      Interval& known = intervals_[index_of(*id)];
      if (extent) {
        add_limit({*id, *extent});
      }
      changes_.push_back({*id, known, std::nullopt});
      // An interval is never empty, even where the condition cannot hold.
      known = {std::clamp(bounds.lowest, known.lowest, known.highest),
               std::clamp(bounds.highest, known.lowest, known.highest)};
      known.highest = std::max(known.lowest, known.highest);
    }
  }
}

void KnownRanges::add_limit(const Limit& limit) {
  if (limits_.insert(limit).second) {
    changes_.push_back({limit.value, (*this)[limit.value], limit});
  }
}

void KnownRanges::forget_since(std::size_t count) {
  for (; changes_.size() > count; changes_.pop_back()) {
    const Change& change = changes_.back();
    intervals_[index_of(change.value)] = change.before;
    if (change.new_limit) {
      limits_.erase(*change.new_limit);
    }
  }
}

std::optional<ValueId> KnownRanges::source_of(ValueId id) const {
  const Instruction& cast = function_[id];
  const bool widens = cast.op == Op::Cast && cast.type.dtype == i64 &&
                      function_[cast.operands[0]].type.dtype == index_type;
  return widens ? std::optional(cast.operands[0]) : std::nullopt;
}

std::optional<Extent> KnownRanges::extent_over(ValueId id) const {
  const Instruction& value = function_[source_of(id).value_or(id)];
  const bool counts_vectors = value.op == Op::Divide && (*this)[value.operands[1]].lowest > 0;
  const Instruction& fact = counts_vectors ? function_[value.operands[0]] : value;
  if (fact.op == Op::Shape) {
    return Extent{fact.operands[0], fact.attributes[0]};
  }
  return fact.op == Op::Len ? std::optional(Extent{fact.operands[0]}) : std::nullopt;
}

} // namespace kiln::detail

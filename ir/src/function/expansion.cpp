// Appends instructions, and keeps values inside their blocks and their expansion.
#include "ir/src/function/expansion.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/function/stray_effect.hpp"
#include "ir/src/ops/evaluate.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/ops/type_rules.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace kiln::detail {

Expansion::Expansion(FunctionHeader header) : function_{.header = std::move(header)} {
  // Growing would copy the instructions, since a SmallVector's move may throw.
  constexpr std::size_t usual_kernel_instructions = 1000;
  if (function_.header.is_kernel()) {
    function_.instructions.reserve(usual_kernel_instructions);
  }
}

ir::Builder Expansion::builder() { return ir::Builder(shared_from_this()); }

ValueId Expansion::resolve(const ir::Value& value, Location at) const {
  if (value.expansion_.get() != this || is_over_) {
    fail(ErrorKind::InvalidKernel, at,
         "a value made at {} belongs to another expansion; handles cannot be kept between "
         "kernels or launches",
         to_string(value.location()));
  }
  if (!is_visible_[index_of(value.id_)] && moved_.contains(value.id_)) {
    fail(ErrorKind::InvalidKernel, at,
         "a value made at {} stands between a branch and its else_if, so only that side can use "
         "it; make it before the if_",
         to_string(value.location()));
  }
  if (!is_visible_[index_of(value.id_)]) {
    fail(ErrorKind::InvalidKernel, at,
         "a value made at {} is used outside its block; carry it out in a Var declared before "
         "the block",
         to_string(value.location()));
  }
  return value.id_;
}

const Instruction& Expansion::definition(const ir::Value& value, Location at) const {
  return function_[resolve(value, at)];
}

Block& Expansion::current_block() {
  return open_.empty() ? function_.body : function_[open_.back().owner].blocks[open_.back().block];
}

std::size_t Expansion::position() { return current_block().size(); }

bool Expansion::is_in_loop() const {
  return std::ranges::any_of(open_,
                             [&](OpenBlock open) { return is_loop(function_[open.owner].op); });
}

void Expansion::check_placement(const Instruction& instruction) {
  const Location at = instruction.location;
  if (is_over_) {
    fail(ErrorKind::InvalidKernel, at,
         "this Scope's expansion is over; a Scope cannot be kept after its kernel returns");
  }
  const Block& block = current_block();
  const auto follows = [&](Op op) { return !block.empty() && function_[block.back()].op == op; };
  if (follows(Op::Yield)) {
    fail(ErrorKind::InvalidKernel, at, "nothing can follow a yield in its block");
  }
  if (instruction.op == Op::Yield &&
      (open_.empty() || !yields(function_[open_.back().owner], open_.back().block))) {
    fail(ErrorKind::InvalidKernel, at,
         "only a guard, the condition of a while and the body of a ptx can yield");
  }
  if (instruction.op == Op::Parameter && !function_.instructions.empty() &&
      !follows(Op::Parameter)) {
    fail(ErrorKind::InvalidKernel, at, "parameters come first in a kernel");
  }
}

ir::Value Expansion::append(Op op, const std::vector<ir::Value>& operands, ir::Details details,
                            Location at) {
  if (watcher != nullptr && is_jump(op)) {
    watcher->before_jump(op);
  } else if (watcher != nullptr && op == Op::Yield) {
    watcher->before_exit(open_.size());
  }
  at = attributed_to_.file != nullptr ? attributed_to_ : at;
  Instruction instruction{.op = op,
                          .type = details.type,
                          .attributes = {details.attributes.begin(), details.attributes.end()},
                          .blocks = std::vector<Block>(info(op).blocks),
                          .name = std::move(details.name),
                          .location = at};
  for (const ir::Value& operand : operands) {
    instruction.operands.push_back(resolve(operand, at));
  }
  add_optional_attributes(instruction);
  check_placement(instruction);
  instruction.type = infer_type(function_, instruction);
  if (op == Op::Constant && instruction.type.dtype == index_type &&
      !std::in_range<std::int32_t>(instruction.attributes[0])) {
    function_.header.index_dtype = i64; // So that what expands at one width expands at both.
  }

  ir::Value result;
  result.expansion_ = shared_from_this();
  result.id_ = next_id();
  result.type_ = instruction.type;
  result.location_ = at;
  function_.instructions.push_back(std::move(instruction));
  is_visible_.push_back(!is_seen_inside(op));
  current_block().push_back(result.id_);
  return result;
}

ValueId Expansion::add_detached(Instruction instruction) {
  const ValueId id = next_id();
  function_.instructions.push_back(std::move(instruction));
  is_visible_.push_back(false);
  return id;
}

UnitGroups Expansion::teams() const {
  return teams_.value_or(UnitGroups{.size = static_cast<int>(header().cube_dim.count())});
}

void Expansion::enter(const ir::Value& owner, int block) {
  const Location at = owner.location();
  if (owner.expansion_.get() != this || current_block().empty() ||
      current_block().back() != owner.id_) {
    fail(ErrorKind::InvalidKernel, at,
         "the blocks of this branch or loop must be filled before anything else is appended");
  }
  const Instruction& instruction = function_[owner.id_];
  if (block < 0 || block >= std::ssize(instruction.blocks)) {
    fail(ErrorKind::InvalidKernel, at, "{} has no block {}", info(instruction.op).name, block);
  }
  if (open_.size() == max_nesting) {
    fail(ErrorKind::InvalidKernel, at, "branches and loops nest at most {} deep", max_nesting);
  }
  is_visible_[index_of(owner.id_)] = is_seen_inside(instruction.op);
  open_.push_back({.owner = owner.id_, .block = static_cast<std::size_t>(block)});
}

void Expansion::enter_else(const ir::Value& owner, const ir::Value& condition, Location at) {
  Block& block = current_block();
  const auto after = std::ranges::find(std::views::reverse(block), owner.id_).base();
  if (owner.expansion_.get() != this || after == block.begin() ||
      function_[owner.id_].op != Op::If) {
    fail(ErrorKind::InvalidKernel, at, "an else must follow its if, in one block");
  }
  const Block moved(after, block.end());
  if (const std::optional<ValueId> stray =
          find_stray_effect(function_, moved, resolve(condition, at))) {
    fail(ErrorKind::InvalidKernel, at,
         "the {} at {} stands between a branch and this else_if, and does not give its condition; "
         "move it before the if_ or after the last side, or use an else_ with an if_ inside",
         info(function_[*stray].op).name, to_string(function_[*stray].location));
  }
  moved_.insert(moved.begin(), moved.end());
  block.erase(after, block.end());
  enter(owner, 1);
  current_block().insert(current_block().end(), moved.begin(), moved.end());
}

void Expansion::leave(const ir::Value& owner) {
  if (owner.expansion_.get() != this ||
      std::ranges::find(open_, owner.id_, &OpenBlock::owner) == open_.end()) {
    fail(ErrorKind::InvalidKernel, owner.location(), "no block of this instruction is open");
  }
  if (open_.back().owner != owner.id_) {
    report_unfinished_block();
  }
  if (watcher != nullptr) {
    watcher->before_exit(open_.size());
  }
  const Instruction& instruction = function_[owner.id_];
  const Block& block = current_block();
  if (yields(instruction, open_.back().block)) {
    const bool has_yield = !block.empty() && function_[block.back()].op == Op::Yield;
    rules::check_yield(instruction, has_yield ? function_[function_[block.back()].operands[0]].type
                                              : rules::nothing);
  }
  for (const ValueId id : block) {
    is_visible_[index_of(id)] = false;
  }
  is_visible_[index_of(owner.id_)] = !is_seen_inside(instruction.op);
  open_.pop_back();
}

void Expansion::report_unfinished_block() const {
  fail(ErrorKind::InvalidKernel, function_[open_.back().owner].location,
       "this device loop or branch was left by a C++ break or return, which the device cannot "
       "follow; use s.break_(), s.continue_() or s.return_()");
}

ir::Value Expansion::short_circuit(Op op, const ir::Value& left, std::size_t position,
                                   const ir::Value& right, Location at) {
  resolve(left, at);
  resolve(right, at);
  if ((op != Op::And && op != Op::Or) || position > current_block().size()) {
    fail(ErrorKind::InvalidKernel, at,
         "a short circuit takes Op::And or Op::Or, and a position in the current block");
  }
  const Block right_side(current_block().begin() + static_cast<std::ptrdiff_t>(position),
                         current_block().end());
  const bool is_harmless = std::ranges::all_of(right_side, [&](ValueId id) {
    return effect_of(function_, id) < Effect::MayFault &&
           !can_fault(function_[id].op, function_[id].type.dtype);
  });
  if (is_harmless || left.type() != Type{.dtype = boolean} || right.type().dtype != boolean) {
    return append(op, {left, right}, {}, at);
  }

  current_block().resize(position);
  const ir::Value undecided = op == Op::And ? left : append(Op::Not, {left}, {}, at);
  const ir::Value decided =
      right.type().lanes == 1 ? left : append(Op::Splat, {left}, {.type = right.type()}, at);
  ir::Value guard = append(Op::Guard, {undecided, decided}, {}, at);
  enter(guard, 0);
  current_block() = right_side;
  append(Op::Yield, {right}, {}, at);
  leave(guard);
  return guard;
}

void Expansion::add_result(const ir::Value& value, Location at) {
  const ValueId id = resolve(value, at);
  if (value.type().space != Space::Value) {
    fail(ErrorKind::InvalidKernel, at, "a function gives values, and this is {}",
         to_string(value.type()));
  }
  function_.results.push_back(id);
}

Function Expansion::finish() {
  if (!open_.empty()) {
    report_unfinished_block();
  }
  is_over_ = true;
  return std::exchange(function_, {.header = function_.header});
}

InlinedCode::InlinedCode(const ir::Builder& builder, const std::string& name, bool is_strict)
    : expansion_(builder.expansion_), first_(expansion_->function_.instructions.size()),
      was_in_named_call_(expansion_->is_in_named_call_) {
  FunctionHeader& header = expansion_->function_.header;
  header.strict = header.strict || is_strict;
  if (name.empty() || was_in_named_call_) {
    return;
  }
  if (std::ranges::count(expansion_->callees_, name) == 0) {
    expansion_->callees_.push_back(name);
    header.name += header.name.empty() ? name : "_" + name;
  }
  expansion_->is_in_named_call_ = true;
}

InlinedCode::~InlinedCode() {
  expansion_->is_in_named_call_ = was_in_named_call_;
  Function& function = expansion_->function_;
  if (function.header.checked) {
    return;
  }
  for (Instruction& instruction : function.instructions | std::views::drop(first_)) {
    if (instruction.type.dtype == index_type) {
      function.header.index_dtype = i64;
    }
    if (is_checkable(instruction.op) || may_divide_by_zero(function, instruction)) {
      instruction.attributes.back() = 1;
    }
  }
}

} // namespace kiln::detail

namespace kiln {

Attribution::Attribution(const ir::Builder& builder, Location at)
    : expansion_(builder.expansion_), outer_(expansion_->attributed_to_) {
  if (outer_.file == nullptr || at.file == nullptr) {
    expansion_->attributed_to_ = at;
  }
}

Attribution::~Attribution() { expansion_->attributed_to_ = outer_; }

} // namespace kiln

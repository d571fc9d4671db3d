// Variables, branches and loops. What is uniform becomes plain control flow. Where units may part,
// the gang takes each path that any of them takes, under a mask.
#include "codegen/src/checks.hpp"
#include "codegen/src/llvm/barriers.hpp"
#include "codegen/src/llvm/statements.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <llvm/Support/SaveAndRestore.h>

namespace kiln::detail::native {
namespace {

using llvm::BasicBlock;
using llvm::SaveAndRestore;
using llvm::Value;

/// The instructions that a kernel may have twice. Each takes about 20 microseconds to compile.
constexpr std::size_t most_repeated_instructions = 1500;

/// Says whether a block is to have a second copy, for the gangs whose units are all active, and
/// takes that from the budget. The copy has no masks, which cost most in accesses and assignments.
bool claim_unmasked_copy(Lowering& out, const Block& block) {
  std::size_t instructions = 0;
  bool has_masks = false;
  bool is_costly = false;
  walk(out.function, block, [&](ValueId id) {
    const OpInfo& row = info(out.function[id].op);
    const bool meets_others =
        row.is_in(is::barrier) || row.is_in(is::pipelining) || row.effect == Effect::Collective;
    ++instructions;
    has_masks = has_masks || is_access(row.op) || row.op == Op::Set;
    is_costly = is_costly || out.is_outlined[index_of(id)] || (meets_others && out.gangs.count > 1);
  });
  if (!has_masks || is_costly || out.is_partial || out.gangs.size == 1 ||
      out.repeated_instructions + instructions > most_repeated_instructions) {
    return false;
  }
  out.repeated_instructions += instructions;
  return true;
}

/// Runs `body`, which lowers the block, with only these units active, if there are any.
void run_masked(Lowering& out, Value* units, const Block& block, llvm::function_ref<void()> body) {
  const SaveAndRestore end(out.region_end, out.new_block("masked.end"));
  const SaveAndRestore mask(out.mask);
  const SaveAndRestore is_partial(out.is_partial);
  if (claim_unmasked_copy(out, block)) {
    BasicBlock* whole = out.new_block("unmasked");
    BasicBlock* part = out.new_block("part");
    out.b.CreateCondBr(out.b.CreateICmpEQ(units, out.all_units()), whole, part);
    out.enter(whole);
    out.mask = out.all_units();
    body();
    out.b.CreateBr(out.region_end);
    out.enter(part);
    out.is_partial = true;
  }
  BasicBlock* start = out.new_block("masked");
  out.b.CreateCondBr(out.b.CreateIsNull(units), out.region_end, start);
  out.enter(start);
  out.mask = units;
  body();
  out.enter(out.region_end);
}

Value* active_where(Lowering& out, Value* bools) {
  return out.b.CreateAnd(out.mask_of(bools), out.mask);
}

void go_on_if(Lowering& out, Value* condition, BasicBlock* otherwise) {
  BasicBlock* next = out.new_block("next");
  out.b.CreateCondBr(condition, next, otherwise);
  out.enter(next);
}

/// Narrows the mask, and leaves for `otherwise` if no unit is left.
void keep_only(Lowering& out, Value* units, BasicBlock* otherwise) {
  out.mask = units;
  go_on_if(out, out.b.CreateIsNotNull(units), otherwise);
}

/// After a branch or a loop, the units that jumped out of it stay inactive.
void drop_lost_units(Lowering& out, ValueId id) {
  if (!out.facts(id).loses_units) {
    return;
  }
  Value* lost = out.read_mask(out.returned);
  if (out.loop.skipping != nullptr) {
    lost = out.b.CreateOr(lost, out.read_mask(out.loop.skipping));
  }
  keep_only(out, out.without(out.mask, lost), out.region_end);
}

ValueId yielded_by(const Lowering& out, ValueId owner) {
  return out.function[out.function[owner].blocks[0].back()].operands[0];
}

/// Whether the counter has yet to reach the stop: one bool, or one for each unit.
Value* is_counting(Lowering& out, ValueId id) {
  const llvm::ArrayRef<ValueId> bounds = out.function[id].operands;
  const bool is_uniform =
      llvm::all_of(bounds, [&](ValueId bound) { return out.spread(bound).is_uniform(); });
  const auto form = [&](ValueId value) {
    return is_uniform ? out.value(value) : out.per_unit(value);
  };
  Value* counter = form(id);
  Value* stop = form(bounds[1]);
  if (!is_signed_integer(out.type_of(id).dtype)) {
    return out.b.CreateICmpULT(counter, stop);
  }
  Value* step = form(bounds[2]);
  Value* rises = out.b.CreateICmpSGT(step, integer_like(step, 0));
  Value* is_below = out.b.CreateICmpSLT(counter, stop);
  return out.b.CreateSelect(rises, is_below, out.b.CreateICmpSGT(counter, stop));
}

/// Runs what comes before an iteration, and gives whether there is one.
Value* begin_lap(Lowering& out, ValueId id, Value* counter) {
  if (out.function[id].op == Op::For) {
    out.define(id, out.b.CreateLoad(out.result_type(id), counter));
    return is_counting(out, id);
  }
  lower_block(out, out.function[id].blocks[0]);
  Value* condition = out.value(yielded_by(out, id));
  if (!ends_at_fault(out.function, id)) {
    return condition;
  }
  Value* faulted = out.read_mask(out.faulted);
  Value* is_sound = condition->getType()->isVectorTy()
                        ? out.b.CreateNot(out.lanes_of(faulted, 1))
                        : out.b.CreateIsNull(out.b.CreateAnd(faulted, out.mask));
  return out.b.CreateAnd(condition, is_sound);
}

void end_lap(Lowering& out, ValueId id, Value* counter) {
  if (out.function[id].op == Op::For) {
    const bool cannot_wrap =
        !out.must_wrap() && !out.facts(id).is_divergent && is_signed_integer(out.type_of(id).dtype);
    Value* step = out.in_form_of(id, out.function[id].operands[2], 1);
    out.b.CreateStore(out.b.CreateAdd(out.value(id), step, "", /*HasNUW=*/false, cannot_wrap),
                      counter);
  }
  if (is_polling(out.function, id)) {
    pause_gang(out);
  }
}

void lower_laps(Lowering& out, ValueId id) {
  Builder& b = out.b;
  const Instruction& loop = out.function[id];
  const bool is_divergent = out.facts(id).is_divergent;
  Value* counter = loop.op == Op::For ? out.new_variable(out.result_type(id),
                                                         out.in_form_of(id, loop.operands[0], 1))
                                      : nullptr;
  LoopExits exits{.next_iteration = out.new_block("lap.end"), .end = out.new_block("loop.end")};
  if (is_divergent) {
    exits.staying = out.new_variable(out.mask->getType(), out.mask);
    exits.skipping = out.new_variable(out.mask->getType());
  }
  const SaveAndRestore own_exits(out.loop, exits);
  const SaveAndRestore mask(out.mask);
  const SaveAndRestore end(out.region_end, is_divergent ? exits.next_iteration : out.region_end);

  BasicBlock* top = out.new_block("loop");
  out.enter(top);
  if (is_divergent) {
    b.CreateStore(out.no_units(), exits.skipping);
    Value* staying = out.read_mask(exits.staying);
    keep_only(out, out.without(staying, out.read_mask(out.returned)), exits.end);
    keep_only(out, active_where(out, begin_lap(out, id, counter)), exits.end);
    b.CreateStore(out.mask, exits.staying);
  } else {
    go_on_if(out, begin_lap(out, id, counter), exits.end);
  }
  const auto body = [&] { lower_block(out, loop.blocks.back()); };
  is_divergent ? run_masked(out, out.mask, loop.blocks.back(), body) : body();
  out.enter(exits.next_iteration);
  end_lap(out, id, counter);
  b.CreateBr(top);
  out.enter(exits.end);
}

} // namespace

void lower_variable(Lowering& out, ValueId id) {
  const Instruction& instruction = out.function[id];
  const ValueId variable = instruction.op == Op::Var ? id : instruction.operands[0];
  const int lanes = out.function[variable].type.lanes;
  llvm::Type* type = out.result_type(variable);
  if (instruction.op == Op::Get) {
    return out.define(id, out.b.CreateLoad(type, out.value(variable)));
  }
  Value* value = out.in_form_of(variable, instruction.operands.back(), lanes);
  if (instruction.op == Op::Var) {
    return out.define(id, out.new_variable(type, value));
  }
  if (out.spread(variable).is_varying()) {
    value = out.blend(value, out.b.CreateLoad(type, out.value(variable)), lanes);
  }
  out.b.CreateStore(value, out.value(variable));
}

void lower_if(Lowering& out, ValueId id) {
  const Instruction& branch = out.function[id];
  const auto side = [&](std::size_t i) -> Value* {
    const SaveAndRestore mask(out.mask);
    lower_block(out, branch.blocks[i]);
    return nullptr;
  };
  Value* condition = out.value(branch.operands[0]);
  if (out.spread(branch.operands[0]).is_uniform()) {
    out.choose(condition, [&] { return side(0); }, [&] { return side(1); });
  } else {
    Value* holding = out.mask_of(condition);
    run_masked(out, out.b.CreateAnd(holding, out.mask), branch.blocks[0], [&] { side(0); });
    if (!branch.blocks[1].empty()) {
      run_masked(out, out.without(out.mask, holding), branch.blocks[1], [&] { side(1); });
    }
  }
  drop_lost_units(out, id);
}

void lower_guard(Lowering& out, ValueId id) {
  const Instruction& guard = out.function[id];
  const int lanes = guard.type.lanes;
  Value* condition = out.value(guard.operands[0]);
  Value* fallback = out.in_form_of(id, guard.operands[1], lanes);
  const auto guarded = [&] {
    lower_block(out, guard.blocks[0]);
    return out.in_form_of(id, yielded_by(out, id), lanes);
  };
  if (out.spread(guard.operands[0]).is_uniform()) {
    return out.define(id, out.choose(condition, guarded, [&] { return fallback; }));
  }
  Value* result = out.new_variable(fallback->getType(), fallback);
  run_masked(out, active_where(out, condition), guard.blocks[0],
             [&] { out.b.CreateStore(out.blend(guarded(), fallback, lanes), result); });
  out.define(id, out.b.CreateLoad(fallback->getType(), result));
}

void lower_loop(Lowering& out, ValueId id) {
  lower_laps(out, id);
  drop_lost_units(out, id);
}

void lower_jump(Lowering& out, ValueId id) {
  Builder& b = out.b;
  const Op op = out.function[id].op;
  if (op == Op::Return) {
    out.add_to_mask(out.returned, out.mask);
    b.CreateBr(out.region_end);
  } else if (out.loop.staying == nullptr) {
    b.CreateBr(op == Op::Break ? out.loop.end : out.loop.next_iteration);
  } else {
    out.add_to_mask(out.loop.skipping, out.mask);
    if (op == Op::Break) {
      b.CreateStore(out.without(out.read_mask(out.loop.staying), out.mask), out.loop.staying);
    }
    b.CreateBr(out.region_end);
  }
  out.enter(out.new_block("unreached"));
}

} // namespace kiln::detail::native

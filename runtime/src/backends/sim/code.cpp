// Turns nested blocks into jumps, and gives values their rows.
#include "runtime/src/backends/sim/code.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_rows.hpp"
#include "runtime/src/backends/sim/observers.hpp"
#include "runtime/src/backends/sim/steering.hpp"

#include <kiln/ir/quote.hpp>

namespace kiln::detail::sim {
namespace {

/// The one step that an instruction becomes. It is empty for those that the Flattener lays out
/// itself.
constexpr std::optional<Action> choose_action(const OpInfo& row) {
  if (row.is_in(is::elementwise) || row.is_in(is::tensor_fact)) {
    return Action::Compute;
  }
  if (row.is_in(is::atomic)) {
    return Action::Access;
  }
  // clang-format off
  switch (row.op) {
  case Op::Parameter: case Op::Constant: case Op::UnitPos: case Op::CubePos: case Op::CubeCount:
  case Op::AbsolutePos: case Op::Reinterpret: case Op::Extract: case Op::Join: case Op::Dot:
  case Op::Bounded: case Op::Print: case Op::Assert:
    return Action::Compute;
  case Op::Local: return Action::Declare;
  case Op::Load: case Op::Store: case Op::LoadVector: case Op::StoreVector: return Action::Access;
  case Op::Fence: return Action::Fence;
  case Op::PlaneBarrier: case Op::Barrier: case Op::ClusterBarrier: case Op::NamedArrive:
  case Op::Shuffle: case Op::ShuffleXor: case Op::ShuffleUp: case Op::ShuffleDown: case Op::Ballot:
  case Op::Elect: case Op::Mma: case Op::LoadMatrices: case Op::StoreMatrices: case Op::Wgmma:
  case Op::WgmmaFence: case Op::WgmmaCommit: case Op::WgmmaWait: case Op::RegisterBudget:
    return Action::Meet;
  case Op::CopyAsync: case Op::CopyCommit: case Op::CopyWait: case Op::MbarrierInit:
  case Op::MbarrierArrive: case Op::TmaLoad: case Op::TmaStore: case Op::TmaAdd: case Op::BulkLoad:
  case Op::BulkStore: case Op::TmaCommit: case Op::TmaWait: case Op::ProxyFence:
  case Op::AwaitPrevious:
    return Action::Issue;
  case Op::MbarrierWait: return Action::Await;
  case Op::Return: return Action::End;
  case Op::Shared: case Op::Remote: case Op::Tile: case Op::TensorMap: case Op::Im2colMap:
  case Op::AllowNext: case Op::Residency: case Op::Yield: case Op::Var: case Op::Get: case Op::Set:
  case Op::NamedBarrier: case Op::If: case Op::Guard: case Op::For: case Op::While: case Op::Break:
  case Op::Continue: case Op::Ptx: case Op::PurePtx:
    return std::nullopt;
  default: unhandled(row.op);
  }
  // clang-format on
}

constexpr OpDispatch actions(choose_action);

class Flattener {
public:
  explicit Flattener(const Function& function) : function_(function) {}

  std::vector<Step> flatten() && {
    add_block(function_.body);
    add(Action::End, {});
    return std::move(steps_);
  }

private:
  /// The jumps of a loop's `break`s and `continue`s.
  struct Exits {
    std::vector<std::size_t> breaks;
    std::vector<std::size_t> continues;
  };

  std::size_t add(Action action, ValueId id, ValueId source = {}) {
    steps_.push_back({.action = action, .id = id, .source = source, .depth = depth_});
    return steps_.size() - 1;
  }

  /// Makes a jump go to the step that is added next.
  void land(std::size_t jump) { steps_[jump].target = steps_.size(); }

  [[nodiscard]] ValueId yielded(const Instruction& owner) const {
    return function_[owner.blocks[0].back()].operands[0];
  }

  void add_block(const Block& block) {
    for (const ValueId id : block) {
      add_instruction(id, function_[id]);
    }
  }

  void add_instruction(ValueId id, const Instruction& instruction) {
    if (const std::optional<Action> action = actions[instruction.op]) {
      add(*action, id);
      return;
    }
    const llvm::ArrayRef<ValueId> operands = instruction.operands;
    switch (instruction.op) {
    case Op::Shared:
    case Op::Remote:
    case Op::Tile:
    case Op::TensorMap:
    case Op::Im2colMap:
    case Op::AllowNext:
    case Op::Residency:
    case Op::Yield: break;
    case Op::Var:
    case Op::Get: add(Action::Copy, id, operands[0]); break;
    case Op::Set: add(Action::Copy, operands[0], operands[1]); break;
    case Op::NamedBarrier:
      add(Action::Meet, id);
      add(Action::Await, id);
      break;
    case Op::If: add_branch(id, instruction); break;
    case Op::Guard: add_guard(id, instruction); break;
    case Op::For:
    case Op::While: add_loop(id, instruction); break;
    case Op::Break: loops_.back().breaks.push_back(add(Action::Jump, id)); break;
    case Op::Continue: loops_.back().continues.push_back(add(Action::Jump, id)); break;
    case Op::Ptx:
    case Op::PurePtx: add_portable_body(id, instruction); break;
    default: unhandled(instruction.op);
    }
  }

  void add_branch(ValueId id, const Instruction& branch) {
    const std::size_t to_else = add(Action::Branch, id, branch.operands[0]);
    add_block(branch.blocks[0]);
    if (branch.blocks[1].empty()) {
      return land(to_else);
    }
    const std::size_t to_end = add(Action::Jump, id);
    land(to_else);
    add_block(branch.blocks[1]);
    land(to_end);
  }

  void add_guard(ValueId id, const Instruction& guard) {
    add(Action::Copy, id, guard.operands[1]);
    const std::size_t to_end = add(Action::Branch, id, guard.operands[0]);
    add_block(guard.blocks[0]);
    add(Action::Copy, id, yielded(guard));
    land(to_end);
  }

  [[nodiscard]] bool holds_meeting(ValueId loop) const {
    bool holds = false;
    walk(function_, {loop}, [&](ValueId id) {
      holds = holds || participants_of(function_[id].op) != Participants::Unit;
    });
    return holds;
  }

  void add_loop(ValueId id, const Instruction& loop) {
    const bool counts = loop.op == Op::For;
    const bool is_tallied = holds_meeting(id);
    if (is_tallied) {
      add(Action::Enter, id);
    }
    ++depth_;
    if (counts) {
      add(Action::Copy, id, loop.operands[0]);
    }
    const std::size_t head = steps_.size();
    if (!counts) {
      add_block(loop.blocks[0]);
    }
    const std::size_t test =
        counts ? add(Action::Count, id) : add(Action::Branch, id, yielded(loop));
    loops_.push_back({.breaks = {test}, .continues = {}});
    add_block(loop.blocks.back());
    std::ranges::for_each(loops_.back().continues, [&](std::size_t jump) { land(jump); });
    if (counts) {
      add(Action::Advance, id);
    }
    --depth_;
    if (is_tallied) {
      add(Action::Tally, id);
    }
    add(Action::Lap, id);
    steps_[add(Action::Jump, id)].target = head;
    std::ranges::for_each(loops_.back().breaks, [&](std::size_t jump) { land(jump); });
    loops_.pop_back();
  }

  void add_portable_body(ValueId id, const Instruction& ptx) {
    if (!is_portable(ptx)) {
      fail(ErrorKind::InvalidKernel, ptx.location,
           "the simulator cannot run the inline PTX {} of kernel {}; give it a portable body",
           quote(ptx.name), quote(function_.header.name));
    }
    add_block(ptx.blocks[0]);
    if (yields(ptx, 0)) {
      add(Action::Copy, id, yielded(ptx));
    }
  }

  const Function& function_;
  std::vector<Step> steps_;
  std::vector<Exits> loops_;
  /// The loops around the next step, be it in their bodies or their conditions.
  std::uint32_t depth_ = 0;
};

std::size_t add_array(std::vector<ValueId>& arrays, ValueId id) {
  arrays.push_back(id);
  return arrays.size() - 1;
}

void note_touches(Code& code, ValueId id) {
  const Function& function = code.function;
  const Instruction& instruction = function[id];
  const auto slot = [&](ValueId array) -> Slot& { return code.slots[index_of(array)]; };
  const Op op = instruction.op;
  if (op == Op::Wgmma) {
    slot(instruction.operands[0]).is_accumulator = true;
  }
  if (!is_checkable(op) || op == Op::Bounded || is_mbarrier(op)) {
    return;
  }
  slot(code.array_of(id)).touches.add(touch_of(op));
  if (op == Op::CopyAsync || is_tma_copy(op)) {
    const ValueId far_side = instruction.operands[2];
    slot(is_box_copy(op) ? function[far_side].operands[0] : far_side)
        .touches.add(tensor_touch_of(op));
  }
}

} // namespace

Participants participants_of(Op op) {
  switch (op) {
  case Op::PlaneBarrier:
  case Op::LoadMatrices:
  case Op::StoreMatrices:
  case Op::NamedBarrier:
  case Op::NamedArrive: return Participants::Plane;
  case Op::Barrier: return Participants::Cube;
  case Op::ClusterBarrier: return Participants::Cluster;
  default:
    if (is_warpgroup_wide(op)) {
      return Participants::Warpgroup;
    }
    return info(op).effect == Effect::Collective ? Participants::Plane : Participants::Unit;
  }
}

std::string_view name_of(Participants participants) {
  constexpr std::array names{"unit", "plane", "warpgroup", "cube", "cluster"};
  return names.at(static_cast<std::size_t>(participants));
}

Code::Code(const Function& kernel, const Signature& layout)
    : function(kernel), signature(layout), steps(Flattener(kernel).flatten()),
      slots(kernel.instructions.size()), steering(find_steering(kernel)) {
  walk(function, function.body, [&](ValueId id) {
    const Instruction& instruction = function[id];
    Slot& slot = slots[index_of(id)];
    slot.type = function.lowered(instruction.type);
    switch (slot.type.space) {
    case Space::Value:
    case Space::Var: slot.place = std::exchange(rows, rows + slot.type.lanes); break;
    case Space::Local: slot.place = add_array(local_arrays, id); break;
    case Space::Shared: slot.place = add_array(shared_arrays, id); break;
    default: slot.place = signature.position[index_of(id)];
    }
    for (const ValueId operand : instruction.operands) {
      slots[index_of(operand)].is_used = true;
    }
    note_touches(*this, id);
  });
  for (const Step& step : steps) {
    if (step.action == Action::Meet) {
      meeting_depth = std::max<std::size_t>(meeting_depth, step.depth);
    }
  }
  for (const ValueId id : find_observers(*this)) {
    slots[index_of(id)].is_observer = true;
  }
}

ValueId Code::array_of(ValueId access) const {
  return declaration_of(function, function[access].operands[0]);
}

} // namespace kiln::detail::sim

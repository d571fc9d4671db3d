// Control flow under masks.
#include "runtime/src/sim/plane.hpp"

#include "runtime/src/sim/memory.hpp"
#include "runtime/src/sim/values.hpp"

#include <fmt/core.h>

#include <utility>

namespace kiln::detail::sim {
namespace {

bool is_less(std::uint64_t left, std::uint64_t right, const DTypeInfo& dtype) {
  return dtype.has_sign ? static_cast<std::int64_t>(left) < static_cast<std::int64_t>(right)
                        : left < right;
}

/// Whether `from` comes before `to` for a counter with this step.
bool precedes(std::uint64_t from, std::uint64_t to, std::uint64_t step, const DTypeInfo& dtype) {
  return is_less(step, 0, dtype) ? is_less(to, from, dtype) : is_less(from, to, dtype);
}

} // namespace

void Plane::restart() {
  frames_.assign(1, {.owner = {},
                     .block = 0,
                     .remaining = registers_.function().body,
                     .active = registers_.all_units(),
                     .waiting = 0});
  state_ = PlaneState::Ready;
  may_be_waiting_ = false;
}

void Plane::resume() {
  state_ = PlaneState::Ready;
  while (state_ == PlaneState::Ready) {
    Frame& frame = frames_.back();
    if (!frame.remaining.empty()) {
      const ValueId id = frame.remaining.front();
      frame.remaining = frame.remaining.subspan(1);
      execute(id, frame.active);
    } else if (frames_.size() == 1) {
      state_ = PlaneState::Finished;
    } else {
      const Frame finished = frame;
      frames_.pop_back();
      leave(finished);
    }
  }
}

void Plane::execute(ValueId id, Mask active) {
  const Instruction& instruction = registers_.function()[id];
  const std::vector<ValueId>& operands = instruction.operands;
  switch (instruction.op) {
  case Op::Shared:
  case Op::Yield: return;
  case Op::Fence: may_be_waiting_ = true; return; // Every write is seen at once.
  case Op::Set: return registers_.copy(operands[0], operands[1], active);
  case Op::Load: return load(registers_, id, active);
  case Op::Store: return store(registers_, id, active);
  case Op::AtomicLoad:
  case Op::AtomicStore:
  case Op::AtomicAdd:
  case Op::AtomicMin:
  case Op::AtomicMax:
  case Op::AtomicExchange:
  case Op::AtomicCompareExchange: may_be_waiting_ = true; return atomic(registers_, id, active);
  case Op::Barrier: state_ = PlaneState::AtBarrier; return;
  case Op::If: {
    const Mask taken = where(operands[0], active);
    return taken == 0 ? enter(id, 1, active) : enter(id, 0, taken, active & ~taken);
  }
  case Op::For:
    registers_.copy(id, operands[0], active);
    return enter(id, 0, still_counting(id, active));
  case Op::While: return enter(id, 0, active);
  case Op::Guard:
    registers_.copy(id, operands[1], active);
    return enter(id, 0, where(operands[0], active));
  default: return compute(registers_, id);
  }
}

void Plane::enter(ValueId owner, std::size_t block, Mask active, Mask waiting) {
  if (active != 0) {
    frames_.push_back({.owner = owner,
                       .block = block,
                       .remaining = registers_.function()[owner].blocks[block],
                       .active = active,
                       .waiting = waiting});
  }
}

void Plane::leave(const Frame& frame) {
  const Function& function = registers_.function();
  const Instruction& owner = function[frame.owner];
  const auto yielded = [&] { return function[owner.blocks[0].back()].operands[0]; };
  if (owner.op == Op::If) {
    enter(frame.owner, 1, frame.waiting);
  } else if (owner.op == Op::Guard) {
    registers_.copy(frame.owner, yielded(), frame.active);
  } else if (owner.op == Op::For) {
    advance(frame.owner, frame.active);
    enter(frame.owner, 0, still_counting(frame.owner, frame.active));
  } else if (frame.block == 0) {
    enter(frame.owner, 1, where(yielded(), frame.active));
  } else {
    enter(frame.owner, 0, frame.active);
    state_ = std::exchange(may_be_waiting_, false) ? PlaneState::Polling : PlaneState::Ready;
  }
}

Mask Plane::where(ValueId condition, Mask active) {
  const Row& values = registers_.row(condition);
  Mask holds = 0;
  for (std::size_t unit = 0; unit < plane_size; ++unit) {
    holds |= static_cast<Mask>(values[unit] & 1U) << unit;
  }
  return holds & active;
}

Mask Plane::still_counting(ValueId loop, Mask active) {
  const std::vector<ValueId>& operands = registers_.function()[loop].operands;
  const DTypeInfo& dtype = info(registers_.type_of(loop).dtype);
  const Row& counters = registers_.row(loop);
  const Row& ends = registers_.row(operands[1]);
  const Row& steps = registers_.row(operands[2]);
  Mask counting = 0;
  for_each_unit(active, [&](std::size_t unit) {
    if (steps[unit] == 0 && counters[unit] != ends[unit]) {
      registers_.fault(loop, unit, "loops with a step of 0, which never ends");
    }
    counting |= precedes(counters[unit], ends[unit], steps[unit], dtype) ? Mask{1} << unit : 0;
  });
  return counting;
}

void Plane::advance(ValueId loop, Mask active) {
  const DTypeInfo& dtype = info(registers_.type_of(loop).dtype);
  Row& counters = registers_.row(loop);
  const Row& steps = registers_.row(registers_.function()[loop].operands[2]);
  for_each_unit(active, [&](std::size_t unit) {
    const std::uint64_t next = extend(counters[unit] + steps[unit], dtype);
    if (!precedes(counters[unit], next, steps[unit], dtype)) {
      registers_.fault(loop, unit,
                       fmt::format("steps its loop's counter past the range of {}; count in a "
                                   "wider dtype",
                                   dtype.name));
    }
    counters[unit] = next;
  });
}

} // namespace kiln::detail::sim

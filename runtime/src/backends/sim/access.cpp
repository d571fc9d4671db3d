// Every write is seen at once. What a GPU could do otherwise shows as a race.
#include "runtime/src/backends/sim/access.hpp"

#include "ir/src/ops/evaluate.hpp"
#include "ir/src/ops/op_table.hpp"
#include "runtime/src/backends/sim/locate.hpp"
#include "runtime/src/backends/sim/report.hpp"
#include "runtime/src/backends/sim/traffic.hpp"
#include "runtime/src/backends/sim/warpgroup.hpp"

#include <cstring>

namespace kiln::detail::sim {
namespace {

/// What an atomic that writes leaves in one lane, given its last operand.
std::uint64_t updated(Op op, StorageType dtype, std::uint64_t old, std::uint64_t last) {
  const auto combine = [&](Op arithmetic) {
    std::uint64_t result = 0;
    evaluate(arithmetic, dtype, dtype, {.result = {&result, 1}, .operands = {&old, &last, &last}});
    return result;
  };
  switch (op) {
  case Op::AtomicAdd: return combine(Op::Add);
  case Op::AtomicMin: return combine(Op::Min);
  case Op::AtomicMax: return combine(Op::Max);
  case Op::AtomicAnd: return old & last;
  case Op::AtomicOr: return old | last;
  case Op::AtomicXor: return old ^ last;
  case Op::AtomicIncrement: return old >= last ? 0 : old + 1;
  case Op::AtomicDecrement: return old == 0 || old > last ? last : old - 1;
  case Op::AtomicStore:
  case Op::AtomicExchange:
  case Op::AtomicCompareExchange: return last;
  default: unhandled(op);
  }
}

/// One instruction's access for one plane.
class Accessor {
public:
  Accessor(Registers& registers, ValueId id, Mask active)
      : registers_(registers), grid_(registers.grid()), ordering_(registers.cluster().ordering),
        id_(id), instruction_(registers.function()[id]), active_(active),
        type_(registers.type_of(instruction_.operands[0])), dtype_(info(type_.dtype)),
        covered_(subscripts_covered(registers.function(), instruction_)),
        lanes_(type_.lanes * covered_), touch_(touch_of(instruction_.op)),
        is_observer_(registers.code()[id].is_observer),
        targets_(
            locate(registers, id, active, subscripts_of(registers.function(), instruction_)[0])) {
    if (grid_.run.traffic != nullptr) {
      grid_.run.traffic->count(registers.code(), id, targets_, active);
    }
  }

  bool load() {
    bool is_written = true;
    for_each_unit(active_, [&](std::size_t unit) {
      check_races(unit, probe(unit));
      is_written = check_written(unit) && is_written;
    });
    for (int lane = 0; lane < lanes_; ++lane) {
      Row& result = registers_.row(id_, lane);
      for_each_unit(active_, [&](std::size_t unit) { result[unit] = read(unit, lane); });
    }
    return is_written;
  }

  void store() {
    Mask changed = 0;
    for (int lane = 0; lane < lanes_; ++lane) {
      const Row& values = registers_.row(instruction_.operands[2], lane);
      for_each_unit(active_, [&](std::size_t unit) {
        changed |= static_cast<Mask>(write(unit, lane, values[unit])) << unit;
      });
    }
    for_each_unit(active_, [&](std::size_t unit) {
      Probe store = probe(unit);
      store.repeats = (changed >> unit & 1U) == 0;
      check_races(unit, store);
      targets_[unit].array->written->add(bytes_of(unit));
    });
  }

  /// The units take turns. A seed decides which go first.
  bool atomic() {
    const Mask earlier = grid_.run.seed == 0 ? 0 : static_cast<Mask>(grid_.random());
    bool is_written = true;
    for (const Mask units : {active_ & earlier, active_ & ~earlier}) {
      for_each_unit(units, [&](std::size_t unit) { is_written = take_turn(unit) && is_written; });
    }
    return is_written;
  }

private:
  bool take_turn(std::size_t unit) {
    const Op op = instruction_.op;
    const Element target = targets_[unit];
    Sequences& sequences = is_tensor(type_) ? grid_.sequences : registers_.cluster().sequences;
    const Atomic atomic{.unit = registers_.id_of(unit),
                        .address = target.bytes().data(),
                        .order = static_cast<MemoryOrder>(instruction_.attributes[0]),
                        .scope = scope_of(instruction_)};
    if (op == Op::AtomicStore) {
      Ordering::overwrite(atomic, sequences);
    } else {
      ordering_.read(atomic, sequences);
    }
    check_races(unit, probe(unit));

    const bool is_used = registers_.code()[id_].is_used;
    const bool only_writes = op == Op::AtomicStore || (op == Op::AtomicExchange && !is_used);
    if (!only_writes && !check_written(unit)) {
      return false;
    }
    if (is_observer_) {
      ordering_.observe(atomic);
    }
    if (update(unit)) {
      target.array->written->add(target.bytes());
      ordering_.write(atomic, sequences);
    }
    return true;
  }

  /// Does an atomic's arithmetic. False if it only read.
  bool update(std::size_t unit) {
    const Op op = instruction_.op;
    const llvm::ArrayRef<ValueId> operands = instruction_.operands;
    for (int lane = 0; lane < lanes_; ++lane) {
      const std::uint64_t old = read(unit, lane);
      if (op != Op::AtomicStore) {
        registers_.row(id_, lane)[unit] = old;
      }
      if (op == Op::AtomicLoad) {
        return false;
      }
      const std::uint64_t first = registers_.row(operands[2], lane)[unit];
      const std::uint64_t last = registers_.row(operands.back(), lane)[unit];
      if (op == Op::AtomicCompareExchange && old != first) {
        return false;
      }
      write(unit, lane, updated(op, type_.dtype, old, last));
    }
    return true;
  }

  [[nodiscard]] Probe probe(std::size_t unit) const {
    return {.trace = {.unit = registers_.id_of(unit), .time = grid_.now, .instruction = id_},
            .unit = registers_.id_of(unit),
            .touch = touch_,
            .address = targets_[unit].bytes().data(),
            .is_observer = is_observer_};
  }

  void check_races(std::size_t unit, const Probe& access) const {
    const auto [array, index] = targets_[unit];
    for (std::int64_t i = 0; i < array->cells * covered_; ++i) {
      const auto cell = static_cast<std::size_t>(array->first_cell + (index * array->cells) + i);
      if (const Trace* rival = array->shadow->visit(cell, access, ordering_)) {
        throw race_fault(grid_, ordering_, access, {array->declaration, index + (i / array->cells)},
                         *rival);
      }
    }
  }

  [[nodiscard]] bool check_written(std::size_t unit) const {
    Element target = targets_[unit];
    if (target.array->written->is_complete() || target.array->written->has(bytes_of(unit))) {
      return true;
    }
    while (target.array->written->has(target.bytes())) {
      ++target.index;
    }
    if (!grid_.early_read) {
      grid_.early_read = unwritten_fault(grid_, id_, registers_.id_of(unit),
                                         {target.array->declaration, target.index});
    }
    return false;
  }

  [[nodiscard]] std::span<std::byte> bytes_of(std::size_t unit) const {
    return {targets_[unit].bytes().data(), static_cast<std::size_t>(lanes_) * dtype_.bytes};
  }

  [[nodiscard]] std::byte* address(std::size_t unit, int lane) const {
    return &bytes_of(unit)[static_cast<std::size_t>(lane) * dtype_.bytes];
  }

  [[nodiscard]] std::uint64_t read(std::size_t unit, int lane) const {
    std::uint64_t bits = 0;
    copy_element(&bits, address(unit, lane));
    return extend(bits, dtype_);
  }

  /// True if that changed the lane.
  bool write(std::size_t unit, int lane, std::uint64_t bits) {
    const bool changes = read(unit, lane) != bits;
    copy_element(address(unit, lane), &bits);
    grid_.changes += changes ? 1 : 0;
    return changes;
  }

  /// A copy of known size is one instruction.
  void copy_element(void* to, const void* from) const {
    switch (dtype_.bytes) {
    case 1: std::memcpy(to, from, 1); break;
    case 2: std::memcpy(to, from, 2); break;
    case 4: std::memcpy(to, from, 4); break;
    default: std::memcpy(to, from, 8);
    }
  }

  Registers& registers_;
  GridContext& grid_;
  Ordering& ordering_;
  ValueId id_;
  const Instruction& instruction_;
  Mask active_;
  Type type_;
  DTypeInfo dtype_;
  /// The subscripts that each unit moves, and all their lanes.
  int covered_;
  int lanes_;
  Touch touch_;
  bool is_observer_;
  Targets targets_;
};

} // namespace

bool run_access(Registers& registers, ValueId id, Mask active) {
  if (const ValueId array = registers.function()[id].operands[0];
      registers.code()[array].is_accumulator) {
    touch_accumulator(registers, id, array, active);
  }
  Accessor accessor(registers, id, active);
  const Op op = registers.function()[id].op;
  if (is_plain_store(op)) {
    accessor.store();
    return true;
  }
  return is_plain_load(op) ? accessor.load() : accessor.atomic();
}

void run_fence(Registers& registers, ValueId id, Mask active) {
  const Group scope = scope_of(registers.function()[id]);
  for_each_unit(active, [&](std::size_t unit) {
    registers.cluster().ordering.fence(registers.id_of(unit), scope);
  });
}

} // namespace kiln::detail::sim

// The strand that is furthest behind runs first, unless it seems to be waiting for another.
#include "runtime/src/backends/sim/plane.hpp"

#include "ir/src/ops/op_table.hpp"
#include "runtime/src/backends/sim/access.hpp"
#include "runtime/src/backends/sim/copies.hpp"
#include "runtime/src/backends/sim/counted_barriers.hpp"
#include "runtime/src/backends/sim/counting.hpp"
#include "runtime/src/backends/sim/fragments.hpp"
#include "runtime/src/backends/sim/stalls.hpp"
#include "runtime/src/backends/sim/values.hpp"
#include "runtime/src/backends/sim/warpgroup.hpp"

#include <limits>

namespace kiln::detail::sim {
namespace {

constexpr std::size_t nowhere = std::numeric_limits<std::size_t>::max();

/// A turn ends after this many laps of `while` loops, any of which may be waiting for something.
constexpr int laps_per_turn = 256;
/// A lap in which an atomic changed nothing is most likely a wait, so it counts for this many.
constexpr int laps_per_poll = 128;
/// With a seed, one in this many writes ends the turn.
constexpr std::uint64_t writes_per_turn = 4;

} // namespace

void Plane::restart() {
  strands_.assign(1, {.units = registers_.all_units()});
  spent_ = 0;
  registers_.accumulators.clear();
}

void Plane::wake() {
  for (Strand& strand : strands_) {
    strand.status = strand.status == Status::Paused ? Status::Ready : strand.status;
  }
}

void Plane::resume() {
  const auto ready_at = [](const Strand& strand) {
    return strand.status == Status::Ready ? strand.step : nowhere;
  };
  while (true) {
    Strand first{.step = ready_at(std::ranges::min(strands_, {}, ready_at))};
    if (first.step == nowhere) {
      return;
    }
    next_ready_ = nowhere;
    std::erase_if(strands_, [&](const Strand& strand) {
      const bool joins = ready_at(strand) == first.step;
      first.units |= joins ? strand.units : 0;
      next_ready_ = joins ? next_ready_ : std::min(next_ready_, ready_at(strand));
      return joins;
    });
    run(first);
  }
}

void Plane::pass_barrier() {
  for (Strand& strand : strands_) {
    strand = {.step = strand.step + 1, .units = strand.units};
  }
}

void Plane::pass_with_warpgroup() {
  Strand& strand = strands_.front();
  const bool is_written = run_in_warpgroup(registers_, registers_.code().steps[strand.step++].id);
  strand.status = is_written ? Status::Ready : Status::Held;
}

llvm::hash_code Plane::fingerprint() {
  llvm::hash_code hash = 0;
  for (const Strand& strand : strands_) { // In any order.
    hash = hash + llvm::hash_combine(strand.step, strand.units, strand.status);
  }
  for (const ValueId id : registers_.code().steering) {
    for (int lane = 0; lane < registers_.type_of(id).lanes; ++lane) {
      const Row& row = registers_.row(id, lane);
      hash = llvm::hash_combine(hash, llvm::hash_combine_range(row.begin(), row.end()));
    }
  }
  return hash;
}

void Plane::run(Strand strand) {
  const std::vector<Step>& steps = registers_.code().steps;
  while (strand.status == Status::Ready && strand.step < next_ready_) {
    const Step& step = steps[strand.step++];
    const auto& [action, id, source, depth, target] = step;
    const Mask active = strand.units;
    switch (action) {
    case Action::Compute: compute(registers_, id, active); break;
    case Action::Copy: registers_.copy(id, source, active); break;
    case Action::Declare:
      if (registers_.code()[id].is_accumulator) {
        touch_accumulator(registers_, id, id, active);
      }
      for_each_unit(active, [&, array = id](std::size_t unit) {
        registers_.local(array, unit).written->clear();
      });
      break;
    case Action::Access:
    case Action::Issue: access(strand, id); break;
    case Action::Await: await(strand, id); break;
    case Action::Fence: run_fence(registers_, id, active); break;
    case Action::Meet: meet(strand, id); break;
    case Action::Enter:
    case Action::Tally: tally(step, active); break;
    case Action::Branch: branch(strand, registers_.where(source, active), target); break;
    case Action::Count: branch(strand, still_counting(registers_, id, active), target); break;
    case Action::Advance: advance_counter(registers_, id, active); break;
    case Action::Lap: lap(strand, id); break;
    case Action::Jump: strand.step = target; break;
    case Action::End: strand = {strand.step - 1, active, Status::Ended}; break;
    }
  }
  leave(strand);
}

void Plane::leave(const Strand& strand) {
  for (Strand& other : strands_) {
    if (other.step == strand.step && other.status == strand.status) {
      other.units |= strand.units;
      return;
    }
  }
  strands_.push_back(strand);
}

void Plane::branch(Strand& strand, Mask staying, std::size_t target) {
  if (staying == 0) {
    strand.step = target;
  } else if (staying != strand.units) {
    leave({.step = target, .units = strand.units & ~staying});
    next_ready_ = std::min(next_ready_, target);
    strand.units = staying;
  }
}

void Plane::access(Strand& strand, ValueId id) {
  GridContext& grid = registers_.grid();
  const std::uint64_t changes_before = grid.changes;
  const Op op = registers_.function()[id].op;
  has_polled_ = has_polled_ || is_atomic(op);
  if (!(is_access(op) ? run_access : issue)(registers_, id, strand.units)) {
    strand.status = Status::Held;
  } else if (grid.run.seed != 0 && grid.changes != changes_before &&
             grid.random() % writes_per_turn == 0) {
    // All the strands pause, so that they still come together where they would have.
    strand.status = Status::Paused;
    for (Strand& other : strands_) {
      other.status = other.status == Status::Ready ? Status::Paused : other.status;
    }
  }
}

void Plane::await(Strand& strand, ValueId id) {
  const Mask passing = poll_barrier(registers_, id, strand.units);
  const Strand staying{strand.step - 1, strand.units & ~passing, Status::Paused};
  if (passing == 0) {
    strand = staying;
  } else if (staying.units != 0) {
    leave(staying);
    strand.units = passing;
  }
}

void Plane::meet(Strand& strand, ValueId id) {
  const Op op = registers_.function()[id].op;
  const Strand arrival{strand.step - 1, strand.units, Status::Waiting};
  const bool is_complete =
      strands_.empty() || (strands_.size() == 1 && strands_.front().step == arrival.step &&
                           strands_.front().status == arrival.status);
  if (participants_of(op) != Participants::Plane || !is_complete) {
    strand = arrival;
    return;
  }
  check_laps(registers_.grid(), {this, 1}, arrival.step);
  strands_.clear();
  strand.units = registers_.all_units();
  switch (op) {
  case Op::PlaneBarrier:
    return registers_.cluster().ordering.barrier(Group::Plane, registers_.id_of(0));
  case Op::Mma: return run_mma(registers_, id);
  case Op::LoadMatrices:
  case Op::StoreMatrices:
    strand.status = run_matrices(registers_, id) ? Status::Ready : Status::Held;
    return;
  case Op::NamedBarrier:
  case Op::NamedArrive: return arrive_by_name(registers_, id);
  default: return exchange(registers_, id);
  }
}

void Plane::tally(const Step& step, Mask active) {
  Row& laps = laps_[step.depth];
  for_each_unit(active, [&](std::size_t unit) {
    laps[unit] = step.action == Action::Enter ? 0 : laps[unit] + 1;
  });
}

void Plane::lap(Strand& strand, ValueId loop) {
  const std::uint64_t changes = registers_.grid().changes;
  const bool is_quiet = std::exchange(changes_before_lap_, changes) == changes;
  if (std::exchange(has_polled_, false) && is_quiet) {
    spent_ += laps_per_poll;
  } else if (registers_.function()[loop].op == Op::While) {
    ++spent_;
  }
  if (spent_ >= laps_per_turn) {
    spent_ = 0;
    strand.status = Status::Paused;
  }
}

} // namespace kiln::detail::sim

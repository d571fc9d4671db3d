// Copies land at once, so a phase ends as early as it can. A GPU could count an arrival or a copy
// in the phase before, unless its unit knows that one to be complete: that is a fault.
#include "runtime/src/backends/sim/counted_barriers.hpp"

#include "ir/src/ops/geometry.hpp"
#include "runtime/src/backends/sim/locate.hpp"
#include "runtime/src/backends/sim/report.hpp"

#include <fmt/core.h>

namespace kiln::detail::sim {
namespace {

/// Number 0 is that of `barrier`.
constexpr std::uint64_t named_barrier_count = 16;

/// Throws unless the unit comes after the mbarrier's `mbarrier_init`.
MbarrierState& find_mbarrier(Registers& registers, ValueId id, std::size_t unit, CubeContext& host,
                             Element element) {
  const Array& array = host.shared[registers.code()[element.array->declaration].place];
  const auto found = host.mbarriers.find(array.vector(element.index).data());
  const auto name = [&] {
    return fmt::format("mbarrier {} of {}", element.index,
                       name_array(registers.function(), array.declaration));
  };
  if (found == host.mbarriers.end()) {
    registers.fault(
        id, unit,
        fmt::format("uses {}, which may not have been set up; put a barrier after that, or a "
                    "cluster_barrier if other cubes use it",
                    name()));
  }
  const Trace init = found->second.init;
  if (!registers.cluster().ordering.precedes(init.unit, init.time, registers.id_of(unit))) {
    registers.fault(id, unit,
                    fmt::format("uses {}, which may not have been set up; put a {} after {}",
                                name(), &host == &registers.cube() ? "barrier" : "cluster_barrier",
                                name_instruction(registers.function(), init.instruction)));
  }
  return found->second;
}

/// The cube whose mbarrier an arrival is for.
CubeContext& host_of(Registers& registers, ValueId id, std::size_t unit) {
  const Instruction& array = registers.function()[registers.function()[id].operands[0]];
  return array.op == Op::Remote ? registers.cluster().cubes[registers.row(array.operands[1])[unit]]
                                : registers.cube();
}

bool knows_phase(Registers& registers, std::size_t unit, const MbarrierState& mbarrier) {
  return mbarrier.completed_phases == 0 ||
         registers.cluster().ordering.precedes(mbarrier.agent, mbarrier.completed_at,
                                               registers.id_of(unit));
}

/// "the mbarrier_arrive at gemm.cpp:12 expects 4096 bytes".
std::string describe_expectation(const Function& function, const Phase& phase) {
  return phase.expectation
             ? fmt::format("{} expects {} bytes", name_instruction(function, *phase.expectation),
                           phase.expected_bytes)
             : "no arrival expects any bytes";
}

[[noreturn]] void refuse_bytes(const GridContext& grid, ValueId copy, const Phase& phase,
                               std::int64_t landed) {
  throw kernel_fault(
      grid, copy,
      fmt::format("wrong byte count: with this tma_load, its mbarrier's phase gets {} bytes, and "
                  "{}; expect every byte of each box, or wait for that phase before this copy",
                  landed, describe_expectation(grid.code.function, phase)));
}

/// Ends the phase if it has all that it waits for.
void settle(Registers& registers, MbarrierState& mbarrier) {
  GridContext& grid = registers.grid();
  const Phase& phase = mbarrier.current;
  ++grid.changes;
  if (phase.arrivals < mbarrier.arrivals || phase.landed_bytes < phase.expected_bytes) {
    return;
  }
  if (phase.copy && phase.landed_bytes > phase.expected_bytes) {
    refuse_bytes(grid, *phase.copy, phase, phase.landed_bytes);
  }
  mbarrier.completed_at = grid.now;
  mbarrier.gathered.seen.advance(mbarrier.agent, registers.cluster().ordering.tick());
  mbarrier.released = mbarrier.gathered;
  mbarrier.previous = std::exchange(mbarrier.current, {});
  ++mbarrier.completed_phases;
}

void arrive(Registers& registers, ValueId id, std::size_t unit, Element element) {
  CubeContext& host = host_of(registers, id, unit);
  MbarrierState& mbarrier = find_mbarrier(registers, id, unit, host, element);
  if (mbarrier.current.arrivals == mbarrier.arrivals || !knows_phase(registers, unit, mbarrier)) {
    registers.fault(
        id, unit,
        fmt::format("may be one arrival too many: a phase of this mbarrier takes {}, by {}, and "
                    "nothing makes this one wait for the next; count every unit that arrives",
                    mbarrier.arrivals,
                    name_instruction(registers.function(), mbarrier.init.instruction)));
  }
  const Past past = registers.cluster().ordering.release(registers.id_of(unit));
  mbarrier.gathered.join(&host == &registers.cube() ? past : past.weakened());
  ++mbarrier.current.arrivals;
  const Instruction& arrival = registers.function()[id];
  const std::int64_t bytes = arrival.operands.size() > 2
                                 ? registers.integer(arrival.operands[2], unit)
                                 : arrival.attributes[0];
  if (bytes < 0 || bytes > max_mbarrier_count) {
    registers.fault(id, unit,
                    fmt::format("expects {} bytes; an mbarrier counts from 0 to {}", bytes,
                                max_mbarrier_count));
  }
  if (bytes != 0) {
    mbarrier.current.expected_bytes += bytes;
    mbarrier.current.expectation = id;
  }
  settle(registers, mbarrier);
}

NamedBarrierState& find_named_barrier(Registers& registers, ValueId id) {
  const Row& numbers = registers.row(registers.function()[id].operands[0]);
  for (std::size_t unit = 0; unit < plane_size; ++unit) {
    if (numbers[unit] != numbers[0] || numbers[unit] == 0 || numbers[unit] >= named_barrier_count) {
      registers.fault(
          id, unit,
          fmt::format("names barrier {}; a plane's units all name the same one, from 1 to {}",
                      static_cast<std::int64_t>(numbers[unit]), named_barrier_count - 1));
    }
  }
  return registers.cube().named_barriers[numbers[0]];
}

} // namespace

void run_mbarrier(Registers& registers, ValueId id, Mask active) {
  const Instruction& instruction = registers.function()[id];
  const Targets targets = locate(registers, id, active);
  for_each_unit(active, [&](std::size_t unit) {
    if (instruction.op == Op::MbarrierArrive) {
      return arrive(registers, id, unit, targets[unit]);
    }
    const Time now = registers.cluster().ordering.tick(); // No other mbarrier has this one.
    registers.cube().mbarriers.insert_or_assign(
        targets[unit].bytes().data(),
        MbarrierState{.init = {.unit = registers.id_of(unit), .time = now, .instruction = id},
                      .agent = agent_of(Engine::Loads, now),
                      .arrivals = instruction.attributes[0]});
  });
}

MbarrierState& mbarrier_of_load(Registers& registers, ValueId id, std::size_t unit,
                                CubeContext& host) {
  const Targets targets = locate(registers, id, Mask{1} << unit,
                                 subscripts_of(registers.function(), registers.function()[id])[1]);
  return find_mbarrier(registers, id, unit, host, targets[unit]);
}

void land_bytes(Registers& registers, ValueId id, std::size_t unit, MbarrierState& mbarrier,
                std::int64_t bytes) {
  if (!knows_phase(registers, unit, mbarrier)) {
    refuse_bytes(registers.grid(), id, mbarrier.previous, mbarrier.previous.landed_bytes + bytes);
  }
  mbarrier.gathered.join(registers.cluster().ordering.release(registers.id_of(unit)).weakened());
  mbarrier.current.landed_bytes += bytes;
  mbarrier.current.copy = id;
  settle(registers, mbarrier);
}

void arrive_by_name(Registers& registers, ValueId id) {
  const Function& function = registers.function();
  NamedBarrierState& barrier = find_named_barrier(registers, id);
  barrier.opener = barrier.arrived_units == 0 ? id : barrier.opener;
  const std::int64_t units = function[barrier.opener].attributes[0];
  if (function[id].attributes[0] != units) {
    registers.fault(
        id, 0,
        fmt::format("counts {} units at this barrier, and {} counts {}; make them agree",
                    function[id].attributes[0], name_instruction(function, barrier.opener), units));
  }
  Ordering& ordering = registers.cluster().ordering;
  ordering.barrier(Group::Plane, registers.id_of(0));
  barrier.gathered.join(ordering.release(registers.id_of(0)));
  registers.awaited_round = barrier.completed_rounds;
  ++registers.grid().changes;
  barrier.arrived_units += plane_size;
  if (barrier.arrived_units == units) {
    barrier.arrived_units = 0;
    barrier.released = std::exchange(barrier.gathered, {});
    ++barrier.completed_rounds;
  }
}

Mask poll_barrier(Registers& registers, ValueId id, Mask active) {
  const Instruction& wait = registers.function()[id];
  Ordering& ordering = registers.cluster().ordering;
  if (wait.op == Op::NamedBarrier) {
    const NamedBarrierState& barrier = find_named_barrier(registers, id);
    if (barrier.completed_rounds == registers.awaited_round) {
      return 0;
    }
    ordering.acquire(Group::Plane, registers.id_of(0), barrier.released);
    return active;
  }

  const Targets targets = locate(registers, id, active);
  std::array<const Past*, plane_size> learned{};
  Mask passing = 0;
  for_each_unit(active, [&](std::size_t unit) {
    const MbarrierState& mbarrier =
        find_mbarrier(registers, id, unit, registers.cube(), targets[unit]);
    if ((mbarrier.completed_phases ^ registers.row(wait.operands[2])[unit]) % 2 != 0) {
      learned[unit] = &mbarrier.released;
      passing |= Mask{1} << unit;
    }
  });
  const bool is_alike = std::ranges::count(learned, learned[0]) == plane_size;
  for_each_unit(is_alike ? passing & 1U : passing, [&](std::size_t unit) {
    ordering.acquire(is_alike ? Group::Plane : Group::Unit, registers.id_of(unit), *learned[unit]);
  });
  return passing;
}

StallReason explain_wait(Registers& registers, ValueId id, std::size_t unit) {
  const Function& function = registers.function();
  if (function[id].op == Op::NamedBarrier) {
    return {fmt::format("only {} of its {} units come; count those that do",
                        find_named_barrier(registers, id).arrived_units,
                        function[id].attributes[0])};
  }
  const MbarrierState& mbarrier = find_mbarrier(registers, id, unit, registers.cube(),
                                                locate(registers, id, Mask{1} << unit)[unit]);
  const Phase& phase = mbarrier.current;
  if (phase.arrivals < mbarrier.arrivals) {
    return {fmt::format(
        "phase {} gets {} of its {} arrivals; check their count, and the phase to wait for",
        mbarrier.completed_phases, phase.arrivals, mbarrier.arrivals)};
  }
  return {fmt::format("wrong byte count: {}, and copies bring {}; expect the bytes of their boxes",
                      describe_expectation(function, phase), phase.landed_bytes),
          true};
}

} // namespace kiln::detail::sim

// The bytes move at once, in the name of an agent whose end only a wait makes known.
#include "runtime/src/backends/sim/copies.hpp"

#include "ir/src/ops/op_table.hpp"
#include "runtime/src/backends/sim/bulk_access.hpp"
#include "runtime/src/backends/sim/counted_barriers.hpp"
#include "runtime/src/backends/sim/locate.hpp"
#include "runtime/src/backends/sim/tma.hpp"
#include "runtime/src/backends/sim/traffic.hpp"

namespace kiln::detail::sim {
namespace {

bool run_copy(Registers& registers, ValueId id, Mask active) {
  const Mask reading = registers.where(registers.function()[id].operands[4], active);
  const Targets to = locate(registers, id, active);
  const Targets from =
      reading == 0 ? Targets{}
                   : locate(registers, id, reading,
                            subscripts_of(registers.function(), registers.function()[id])[1]);
  if (Traffic* traffic = registers.grid().run.traffic) {
    traffic->count(registers.code(), id, to, active);
    traffic->count(registers.code(), id, from, reading, 2);
  }
  bool is_written = true;
  for_each_unit(active, [&](std::size_t unit) {
    const UnitId agent = agent_of(Engine::Copies, registers.id_of(unit));
    const std::int64_t size = to[unit].array->vector_bytes;
    std::array<std::byte, swizzle_piece_bytes> piece{};
    const std::span<std::byte> bytes = std::span(piece).first(size);
    if ((reading >> unit & 1U) != 0) {
      const BulkAccess source(registers, id, unit, agent, *from[unit].array);
      is_written =
          source.read(from[unit].index * from[unit].array->vector_bytes, bytes) && is_written;
    }
    BulkAccess(registers, id, unit, agent, *to[unit].array).write(to[unit].index * size, bytes);
  });
  return is_written;
}

/// A commit, a wait or a fence of one unit.
void pace(ClusterContext& cluster, const Instruction& instruction, UnitId unit) {
  Ordering& ordering = cluster.ordering;
  const auto settle = [&](Engine queue, Engine engine) {
    ordering.learn(Group::Unit, unit, agent_of(engine, unit),
                   cluster.commits[agent_of(queue, unit)].settled(instruction.attributes[0]));
  };
  switch (instruction.op) {
  case Op::CopyCommit:
    return cluster.commits[agent_of(Engine::Copies, unit)].commit(ordering.tick());
  case Op::CopyWait: return settle(Engine::Copies, Engine::Copies);
  case Op::TmaCommit:
    return cluster.commits[agent_of(Engine::StoreReads, unit)].commit(ordering.tick());
  case Op::TmaWait:
    if (instruction.attributes[1] == 0) {
      settle(Engine::StoreReads, Engine::StoreWrites);
    }
    return settle(Engine::StoreReads, Engine::StoreReads);
  case Op::ProxyFence: return ordering.proxy_fence(unit);
  case Op::AwaitPrevious:
    return ordering.learn(Group::Unit, unit, agent_of(Engine::PreviousLaunch, 0), 1);
  default: unhandled(instruction.op);
  }
}

} // namespace

bool issue(Registers& registers, ValueId id, Mask active) {
  const Instruction& instruction = registers.function()[id];
  if (instruction.op == Op::CopyAsync) {
    return run_copy(registers, id, active);
  }
  if (is_mbarrier(instruction.op)) {
    run_mbarrier(registers, id, active);
    return true;
  }
  bool is_written = true;
  for_each_unit(active, [&](std::size_t unit) {
    if (is_tma_copy(instruction.op)) {
      is_written = run_tma(registers, id, unit) && is_written;
    } else {
      pace(registers.cluster(), instruction, registers.id_of(unit));
    }
  });
  return is_written;
}

} // namespace kiln::detail::sim

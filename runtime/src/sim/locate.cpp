// Bounds, alignment, and the lifetime of another cube's shared memory.
#include "runtime/src/sim/locate.hpp"

#include "runtime/src/sim/report.hpp"

#include <fmt/core.h>

namespace kiln::detail::sim {
namespace {

[[noreturn]] void report_late_visit(const GridContext& grid, const Trace& visit,
                                    const CubeContext& host) {
  throw unit_fault(
      grid, visit.instruction, visit.unit,
      fmt::format("reaches {} in cube {}, which may have ended; end the kernel with a "
                  "cluster_barrier",
                  name_array(grid.code.function, grid.code.array_of(visit.instruction)),
                  host.position));
}

/// The cube whose shared memory a unit reaches through a `remote`.
CubeContext& visit_cube(Registers& registers, ValueId access, std::size_t unit) {
  const Instruction& instruction = registers.function()[access];
  const llvm::ArrayRef<ValueId> remote = registers.function()[instruction.operands[0]].operands;
  ClusterContext& cluster = registers.cluster();
  const std::uint64_t rank = registers.row(remote[1])[unit];
  if (rank >= cluster.cubes.size()) {
    registers.fault(
        access, unit,
        fmt::format("reaches out of its cluster: cube {} is not in [0, {})",
                    to_string(Scalar::from_bits(rank, registers.type_of(remote[1]).dtype)),
                    cluster.cubes.size()));
  }
  CubeContext& host = cluster.cubes[rank];
  if (&host == &registers.cube()) {
    return host;
  }

  const Trace visit{.unit = registers.id_of(unit), .time = cluster.grid.now, .instruction = access};
  if (!cluster.ordering.precedes(host.first_unit, cluster.start, visit.unit)) {
    registers.fault(access, unit,
                    fmt::format("reaches {} in cube {}, which may not have started; put a "
                                "cluster_barrier before this",
                                name_array(registers.function(), remote[0]), host.position));
  }
  if (host.has_ended) {
    report_late_visit(cluster.grid, visit, host);
  }
  // The host may be polling for an atomic write, which shows it that the write is over.
  if (touch_of(instruction.op) != Touch::AtomicWrite) {
    host.visits.insert_or_assign(registers.id_of(unit), visit);
  }
  return host;
}

const Array& find_array(Registers& registers, ValueId access, std::size_t unit) {
  const Code& code = registers.code();
  const ValueId array = code.function[access].operands[0];
  switch (code[array].type.space) {
  case Space::Local: return registers.local(array, unit);
  case Space::Shared: return registers.cube().shared[code[array].place];
  case Space::Cluster:
    return visit_cube(registers, access, unit).shared[code[code.array_of(access)].place];
  default: return registers.grid().tensors[code[array].place];
  }
}

} // namespace

Targets locate(Registers& registers, ValueId access, Mask active) {
  const Instruction& instruction = registers.function()[access];
  const Type type = registers.type_of(instruction.operands[0]);
  const StorageType index_dtype = registers.type_of(instruction.operands[1]).dtype;
  const Row& indices = registers.row(instruction.operands[1]);
  const auto refuse = [&](std::size_t unit, std::string_view how, std::string_view why) {
    registers.fault(access, unit,
                    fmt::format("{} {}: index {} of {} is {}",
                                is_write(touch_of(instruction.op)) ? "writes" : "reads", how,
                                to_string(Scalar::from_bits(indices[unit], index_dtype)),
                                name_array(registers.function(), registers.code().array_of(access)),
                                why));
  };

  const bool has_many_arrays = type.space == Space::Local || type.space == Space::Cluster;
  const bool is_signed = info(index_dtype).has_sign;
  const Array* array = nullptr;
  Targets targets{};
  for_each_unit(active, [&](std::size_t unit) {
    if (array == nullptr || has_many_arrays) {
      array = &find_array(registers, access, unit);
    }
    const auto index = static_cast<std::int64_t>(indices[unit]);
    if (index < (is_signed ? array->begin : 0) || index >= array->end) {
      refuse(unit, "out of bounds", fmt::format("not in [{}, {})", array->begin, array->end));
    }
    targets[unit] = {.array = array, .index = index};
  });

  // A vector's size is a multiple of its alignment, so one unit's address tells for all.
  const auto first = static_cast<std::size_t>(std::countr_zero(active));
  const std::size_t alignment = alignment_of(type.dtype, type.lanes);
  if (reinterpret_cast<Address>(targets[first].bytes().data()) % alignment != 0) {
    refuse(first, "misaligned memory", fmt::format("not at a multiple of {} bytes", alignment));
  }
  return targets;
}

void check_visits(ClusterContext& cluster, const CubeContext& cube) {
  if (cube.visits.empty()) {
    return;
  }
  cluster.ordering.barrier(Group::Cube, cube.first_unit); // It lasts as long as any of its units.
  for (const auto& [unit, visit] : cube.visits) {
    if (!cluster.ordering.precedes(unit, visit.time, cube.first_unit)) {
      report_late_visit(cluster.grid, visit, cube);
    }
  }
}

} // namespace kiln::detail::sim

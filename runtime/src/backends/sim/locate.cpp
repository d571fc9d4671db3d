// Bounds, alignment, and the lifetime of another cube's shared memory.
#include "runtime/src/backends/sim/locate.hpp"

#include "runtime/src/backends/sim/report.hpp"
#include "runtime/src/device/array_names.hpp"

#include <fmt/core.h>

namespace kiln::detail::sim {
namespace {

[[noreturn]] void report_late_visit(const GridContext& grid, const Trace& visit,
                                    const CubeContext& host) {
  const Function& function = grid.code.function;
  const Op op = function[visit.instruction].op;
  const std::string array = name_array(function, grid.code.array_of(visit.instruction));
  if (is_agent(visit.unit)) {
    throw kernel_fault(
        grid, visit.instruction,
        fmt::format("cube {} ends while this {} may still be using {}; have it {} first",
                    host.position, info(op).name, array,
                    is_tma_load(op) ? "wait on the mbarrier" : "commit and wait for the store"));
  }
  throw unit_fault(
      grid, visit.instruction, visit.unit,
      fmt::format("reaches {} in cube {}, which may have ended; {}end the kernel with a "
                  "cluster_barrier",
                  array, host.position,
                  op == Op::MbarrierArrive ? "have it wait for this arrival, or " : ""));
}

/// The cube whose shared memory a unit reaches through a `remote`.
CubeContext& visit_cube(Registers& registers, ValueId access, std::size_t unit) {
  const Instruction& instruction = registers.function()[access];
  const ValueId rank = registers.function()[instruction.operands[0]].operands[1];
  CubeContext& host =
      find_cube(registers, access, unit,
                Scalar::from_bits(registers.row(rank)[unit], registers.type_of(rank).dtype));
  // The host may be polling for an atomic write, which shows it that the write is over.
  if (&host != &registers.cube() &&
      (!is_atomic(instruction.op) || instruction.op == Op::AtomicLoad)) {
    host.visits.insert_or_assign(
        registers.id_of(unit),
        Trace{.unit = registers.id_of(unit), .time = registers.grid().now, .instruction = access});
  }
  return host;
}

const Array& find_array(Registers& registers, ValueId access, ValueId array, std::size_t unit) {
  const Code& code = registers.code();
  switch (code[array].type.space) {
  case Space::Local: return registers.local(array, unit);
  case Space::Shared: return registers.cube().shared[code[array].place];
  case Space::Cluster:
    return visit_cube(registers, access, unit).shared[code[code.array_of(access)].place];
  default: return registers.grid().tensors[code[array].place];
  }
}

/// The subscripts that a report counts. A tile or a box in shared memory is known by its first.
std::int64_t covered_by(Op op, Type array, Subscript subscript) {
  return is_access(op) || is_tensor(array) ? subscript.vectors : 1;
}

/// How a store of so many subscripts meets a gap of its view, or nothing.
std::string_view gap_met(const Array& array, std::int64_t index, std::int64_t covered) {
  for (std::int64_t k = 0; k < covered; ++k) {
    if (array.gaps.contains(index + k - array.begin)) {
      return k == 0 ? "in a gap between the view's elements"
                    : "the start of a vector that reaches a gap between the view's elements";
    }
  }
  return {};
}

} // namespace

CubeContext& find_cube(Registers& registers, ValueId access, std::size_t unit, Scalar rank) {
  ClusterContext& cluster = registers.cluster();
  if (rank.bits() >= cluster.cubes.size()) {
    registers.fault(access, unit,
                    fmt::format("reaches out of its cluster: cube {} is not in [0, {})",
                                to_string(rank), cluster.cubes.size()));
  }
  CubeContext& host = cluster.cubes[rank.bits()];
  if (&host == &registers.cube()) {
    return host;
  }
  if (!cluster.ordering.precedes(host.first_unit, cluster.start, registers.id_of(unit))) {
    registers.fault(access, unit,
                    fmt::format("reaches {} in cube {}, which may not have started; put a "
                                "cluster_barrier before this",
                                name_array(registers.function(), registers.code().array_of(access)),
                                host.position));
  }
  if (host.has_ended) {
    report_late_visit(cluster.grid, {.unit = registers.id_of(unit), .instruction = access}, host);
  }
  return host;
}

void require_turn(Registers& registers, ValueId access, std::size_t unit) {
  if (registers.code().signature.starts_early &&
      !registers.cluster().ordering.precedes(agent_of(Engine::PreviousLaunch, 0), 0,
                                             registers.id_of(unit))) {
    registers.fault(access, unit,
                    "touches a tensor while the previous launch may still be running; call "
                    "await_previous_launch first");
  }
}

Targets locate(Registers& registers, ValueId access, Mask active, Subscript subscript) {
  const Instruction& instruction = registers.function()[access];
  const ValueId place = instruction.operands[subscript.array];
  const Type type = registers.type_of(place);
  const StorageType index_dtype =
      registers.type_of(instruction.operands[subscript.array + 1]).dtype;
  const Row& indices = registers.row(instruction.operands[subscript.array + 1]);
  const auto refuse = [&](std::size_t unit, std::string_view how, std::string_view why) {
    const std::string_view verb = is_write(touch_of(instruction.op)) ? "writes" : "reads";
    registers.fault(
        access, unit,
        fmt::format("{} {}: index {} of {} is {}", is_access(instruction.op) ? verb : "reaches",
                    how, to_string(Scalar::from_bits(indices[unit], index_dtype)),
                    name_array(registers.function(), declaration_of(registers.function(), place)),
                    why));
  };
  if (is_tensor(type) && registers.code().signature.starts_early) {
    for_each_unit(active, [&](std::size_t unit) { require_turn(registers, access, unit); });
  }

  const bool has_many_arrays = type.space == Space::Local || type.space == Space::Cluster;
  const bool is_signed = info(index_dtype).has_sign;
  const bool is_store = is_tensor(type) && is_write(tensor_touch_of(instruction.op));
  const std::int64_t covered = covered_by(instruction.op, type, subscript);
  const Array* array = nullptr;
  Targets targets{};
  for_each_unit(active, [&](std::size_t unit) {
    if (array == nullptr || has_many_arrays) {
      array = &find_array(registers, access, place, unit);
    }
    const auto index = static_cast<std::int64_t>(indices[unit]);
    const std::int64_t end = std::max(array->end - subscript.vectors + 1, array->begin);
    if (index < (is_signed ? array->begin : 0) || index >= end) {
      refuse(unit, "out of bounds",
             fmt::format("not in [{}, {}){}", array->begin, end, of_vector_starts(covered)));
    }
    if (subscript.is_aligned && index % subscript.vectors != 0) {
      refuse(unit, "misaligned memory", fmt::format("not a multiple of {}", subscript.vectors));
    }
    if (const std::string_view gap = is_store ? gap_met(*array, index, covered) : "";
        !gap.empty()) {
      refuse(unit, "outside its view", gap);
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
    if (!cluster.ordering.has_finished(unit, visit.time, cube.first_unit)) {
      report_late_visit(cluster.grid, visit, cube);
    }
  }
}

} // namespace kiln::detail::sim

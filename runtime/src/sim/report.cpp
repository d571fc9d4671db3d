// A report names the kernel, each side's unit and line, and the least that would mend it.
#include "runtime/src/sim/report.hpp"

#include "ir/src/text/quote.hpp"

#include <fmt/core.h>

namespace kiln::detail::sim {
namespace {

struct Verb {
  std::string_view present;
  std::string_view past;
};

Verb verb_for(Op op) {
  switch (touch_of(op)) {
  case Touch::Read: return {"reads", "read"};
  case Touch::Write: return {"writes", "wrote"};
  case Touch::AtomicRead: return {"atomically reads", "atomically read"};
  default: return {"atomically writes", "atomically wrote"};
  }
}

/// How to make atomics of two accesses, of which at most one is atomic already.
std::string_view atomic_remedy(Op one, Op other) {
  if (!is_atomic(one) && !is_atomic(other)) {
    return "make both atomic";
  }
  return one == Op::Load || other == Op::Load ? "make the plain read an atomic_load"
                                              : "make the plain write an atomic_store";
}

std::string remedy_for(const Function& function, const Ordering& ordering, const Trace& later,
                       const Trace& earlier) {
  const Group group = common_group(later.unit, earlier.unit);
  const Op later_op = function[later.instruction].op;
  const Op earlier_op = function[earlier.instruction].op;
  if (is_atomic(later_op) && is_atomic(earlier_op)) {
    return fmt::format("at a scope that does not hold both; give both atomics {} scope",
                       group == Group::Cluster ? "cluster" : "device");
  }
  if (ordering.is_unacquired(earlier.unit, earlier.time, later.unit)) {
    return "with a release but no acquire between; give Acquire order to the atomic that reads "
           "what was released, or follow it with a fence whose scope holds both units";
  }
  const std::string_view atomics = atomic_remedy(later_op, earlier_op);
  switch (group) {
  case Group::Plane:
    return fmt::format("with no barrier between; a plane's units are not in lockstep, so put a "
                       "barrier there (a plane_barrier if no other plane takes part), or {}",
                       atomics);
  case Group::Cube: return fmt::format("with no barrier between; put one there, or {}", atomics);
  case Group::Cluster:
    return fmt::format("with no cluster_barrier between; put one there, or {}", atomics);
  default:
    return fmt::format(
        "with no release and acquire at device scope between; add them, {}, or use two launches",
        atomics);
  }
}

} // namespace

std::string name_unit(const GridContext& grid, UnitId unit) {
  return fmt::format("unit {} of cube {}", place_of(unit, Group::Unit, Group::Cube),
                     grid.cube_of(unit));
}

Error kernel_fault(const GridContext& grid, ValueId id, std::string_view what) {
  const Function& function = grid.code.function;
  return {ErrorKind::KernelFault,
          fmt::format("in kernel {}, {}", quote(function.header.name), what),
          function[id].location};
}

Error unit_fault(const GridContext& grid, ValueId id, UnitId unit, std::string_view what) {
  return kernel_fault(grid, id, fmt::format("{} {}", name_unit(grid, unit), what));
}

Error unwritten_fault(const GridContext& grid, ValueId access, UnitId unit, std::int64_t index) {
  const ValueId array = grid.code.array_of(access);
  return unit_fault(grid, access, unit,
                    fmt::format("reads uninitialised memory: nothing has written element {} of {}; "
                                "write it first{}",
                                index, name_array(grid.code.function, array),
                                is_tensor(grid.code[array].type) ? ", or start from zeros" : ""));
}

Error race_fault(const GridContext& grid, const Ordering& ordering, const Trace& later,
                 std::int64_t index, const Trace& earlier) {
  const Function& function = grid.code.function;
  const ValueId array = grid.code.array_of(later.instruction);
  const ValueId other_array = grid.code.array_of(earlier.instruction);
  const Instruction& other = function[earlier.instruction];
  return kernel_fault(
      grid, later.instruction,
      fmt::format("race on element {} of {}: {} {} it here, and {} {} it at {}{}, {}", index,
                  name_array(function, array), name_unit(grid, later.unit),
                  verb_for(function[later.instruction].op).present, name_unit(grid, earlier.unit),
                  verb_for(other.op).past, to_string(other.location),
                  other_array == array ? "" : " through " + name_array(function, other_array),
                  remedy_for(function, ordering, later, earlier)));
}

} // namespace kiln::detail::sim

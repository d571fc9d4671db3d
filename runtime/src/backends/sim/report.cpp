// A report names the kernel, each side's unit and line, and the least that would mend it.
#include "runtime/src/backends/sim/report.hpp"

#include <kiln/ir/quote.hpp>

#include <fmt/core.h>

namespace kiln::detail::sim {
namespace {

struct Verb {
  std::string_view present;
  std::string_view past;
};

Verb verb_for(Touch touch) {
  switch (touch) {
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
  return is_plain_load(one) || is_plain_load(other) ? "make the plain read an atomic_load"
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
  if (!is_access(later_op) || !is_access(earlier_op)) {
    return group == Group::Plane ? "with no barrier between; put a plane_barrier there"
                                 : "with no barrier between; put one there";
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

/// What makes others sure that an asynchronous instruction is over.
std::string_view ending_of(Op op) {
  switch (op) {
  case Op::CopyAsync:
    return "commit and wait for the copy, and pass a barrier if another unit made it";
  case Op::TmaLoad: return "wait on the tma_load's mbarrier, in the phase that counts its bytes";
  case Op::BulkLoad: return "wait on the bulk_load's mbarrier, in the phase that counts its bytes";
  case Op::TmaStore:
  case Op::TmaAdd:
  case Op::BulkStore:
    return "commit and wait for the store, and pass a barrier if another unit made it";
  default: return "commit and wait for the wgmma before its stage is released";
  }
}

/// A race in which at least one side is an agent. Either may have been meant to come first.
Error flight_fault(const GridContext& grid, const Probe& later, ArrayElement touched,
                   const Trace& earlier) {
  const Function& function = grid.code.function;
  const Op later_op = function[later.trace.instruction].op;
  const Op earlier_op = function[earlier.instruction].op;
  const Touch earlier_touch =
      is_tensor(function[touched.array].type) ? tensor_touch_of(earlier_op) : touch_of(earlier_op);
  const std::string line = to_string(function[earlier.instruction].location);
  const std::string other =
      is_agent(earlier.unit)
          ? fmt::format("while {} may still be {} it; first {}",
                        name_instruction(function, earlier.instruction),
                        is_write(earlier_touch) ? "writing" : "reading", ending_of(earlier_op))
          : fmt::format("and {} {} it at {}, with no barrier between; put one there",
                        name_unit(grid, earlier.unit), verb_for(earlier_touch).past, line);
  const bool may_be_first = is_agent(later.trace.unit) && later_op != earlier_op;
  return kernel_fault(
      grid, later.trace.instruction,
      fmt::format("race on element {} of {}: {}{} {} it here, {}{}", touched.index,
                  name_array(function, touched.array),
                  is_agent(later.trace.unit) ? fmt::format("the {} of ", info(later_op).name) : "",
                  name_unit(grid, later.unit), verb_for(later.touch).present, other,
                  may_be_first
                      ? fmt::format("; or if this one comes first, {}", ending_of(later_op))
                      : ""));
}

} // namespace

std::string name_instruction(const Function& function, ValueId id) {
  return fmt::format("the {} at {}", info(function[id].op).name, to_string(function[id].location));
}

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

Error unwritten_fault(const GridContext& grid, ValueId access, UnitId unit, ArrayElement touched) {
  return unit_fault(
      grid, access, unit,
      fmt::format("reads uninitialised memory: nothing has written element {} of {}; "
                  "write it first{}",
                  touched.index, name_array(grid.code.function, touched.array),
                  is_tensor(grid.code[touched.array].type) ? ", or start from zeros" : ""));
}

Error race_fault(const GridContext& grid, const Ordering& ordering, const Probe& later,
                 ArrayElement touched, const Trace& earlier) {
  if (is_agent(later.trace.unit) || is_agent(earlier.unit)) {
    return flight_fault(grid, later, touched, earlier);
  }
  const Function& function = grid.code.function;
  const ValueId other_array = grid.code.array_of(earlier.instruction);
  const Instruction& other = function[earlier.instruction];
  return kernel_fault(
      grid, later.trace.instruction,
      fmt::format("race on element {} of {}: {} {} it here, and {} {} it at {}{}, {}",
                  touched.index, name_array(function, touched.array), name_unit(grid, later.unit),
                  verb_for(later.touch).present, name_unit(grid, earlier.unit),
                  verb_for(touch_of(other.op)).past, to_string(other.location),
                  other_array == touched.array ? ""
                                               : " through " + name_array(function, other_array),
                  remedy_for(function, ordering, later.trace, earlier)));
}

Error unfenced_fault(const GridContext& grid, const Probe& later, ArrayElement touched,
                     const Trace& earlier) {
  const Function& function = grid.code.function;
  return kernel_fault(
      grid, later.trace.instruction,
      fmt::format("missing fence: this {} {} element {} of {}, which {} wrote; {}",
                  info(function[later.trace.instruction].op).name, verb_for(later.touch).present,
                  touched.index, name_array(function, touched.array),
                  name_instruction(function, earlier.instruction),
                  is_tensor(function[touched.array].type)
                      ? "a proxy_fence covers only shared memory, so use two launches"
                      : "put a proxy_fence after the write is done, before the barrier"));
}

} // namespace kiln::detail::sim

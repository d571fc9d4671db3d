// Barriers that only some units reach, and loops that never end.
#include "runtime/src/backends/sim/stalls.hpp"

#include "ir/src/ops/op_table.hpp"
#include "runtime/src/backends/sim/counted_barriers.hpp"
#include "runtime/src/backends/sim/report.hpp"
#include "runtime/src/backends/sim/warpgroup.hpp"

#include <fmt/core.h>

namespace kiln::detail::sim {
namespace {

const Instruction& instruction_at(const Code& code, const Strand& strand) {
  return code.function[code.steps[strand.step].id];
}

template <class Test>
std::optional<StrandPosition> find_strand(std::span<const Plane> planes, const Test& test) {
  for (const Plane& plane : planes) {
    for (const Strand& strand : plane.strands()) {
      if (test(strand)) {
        return StrandPosition{.unit = plane.first_unit_of(strand), .strand = strand};
      }
    }
  }
  return std::nullopt;
}

/// "unit 3 of cube 0 has returned at scan.cpp:12".
std::string describe(const GridContext& grid, const StrandPosition& other) {
  const std::string unit = name_unit(grid, other.unit);
  if (other.strand.step + 1 == grid.code.steps.size()) {
    return unit + " has reached the kernel's end";
  }
  const Instruction& instruction = instruction_at(grid.code, other.strand);
  const std::string line = to_string(instruction.location);
  return other.strand.status == Status::Ended
             ? fmt::format("{} has returned at {}", unit, line)
             : fmt::format("{} waits at the {} at {}", unit, info(instruction.op).name, line);
}

void check_party(const GridContext& grid, std::span<const Plane> planes,
                 Participants participants) {
  const Code& code = grid.code;
  const auto waiting = find_strand(planes, [&](const Strand& strand) {
    return strand.status == Status::Waiting && participants_at(code, strand) == participants;
  });
  if (const auto absent = waiting ? find_absentee(code, planes, waiting->strand) : std::nullopt) {
    throw unit_fault(grid, code.steps[waiting->strand.step].id, waiting->unit,
                     fmt::format("waits at this {}, but {}; every unit of the {} must reach it",
                                 info(instruction_at(code, waiting->strand).op).name,
                                 describe(grid, *absent), name_of(participants)));
  }
}

/// The loop around a Meet that is itself inside `depth` others.
ValueId loop_around(const Code& code, std::size_t step, std::size_t depth) {
  while (code.steps[step].action != Action::Enter || code.steps[step].depth != depth) {
    --step;
  }
  return code.steps[step].id;
}

/// Where some units wait: at a barrier of any kind, or in a loop. The first of them stands for all.
struct Stall {
  StrandPosition first;
  int units = 0;
  /// Set only at an mbarrier or a named barrier.
  std::optional<StallReason> reason{};

  [[nodiscard]] bool is_loop() const { return first.strand.status == Status::Paused && !reason; }

  /// How likely its trouble is to be the cause of the others'.
  [[nodiscard]] int suspicion() const {
    if (!reason) {
      return is_loop() ? 3 : 0;
    }
    return reason->is_about_bytes ? 2 : 1;
  }
};

/// Each place once, with the likeliest cause first.
std::vector<Stall> list_stalls(const Code& code, std::span<Plane* const> planes) {
  std::vector<Stall> stalls;
  for (Plane* resident : planes) {
    Plane& plane = *resident;
    for (const Strand& strand : plane.strands()) {
      if (strand.status != Status::Paused && strand.status != Status::Waiting) {
        continue;
      }
      auto stall = std::ranges::find(stalls, strand.step,
                                     [](const Stall& each) { return each.first.strand.step; });
      if (stall == stalls.end()) {
        stall = stalls.insert(stall, Stall{{plane.first_unit_of(strand), strand}});
      }
      stall->units += std::popcount(strand.units);
      if (const Step& step = code.steps[strand.step]; step.action == Action::Await) {
        StallReason own = explain_wait(plane.registers(), step.id, std::countr_zero(strand.units));
        const std::optional<StallReason>& earlier = stall->reason;
        if (!earlier || (own.is_about_bytes && !earlier->is_about_bytes)) {
          stall->first = {plane.first_unit_of(strand), strand};
          stall->reason = std::move(own);
        }
      }
    }
  }
  std::ranges::stable_sort(stalls, std::greater{}, &Stall::suspicion);
  return stalls;
}

/// "unit 32 of cube 0, with 31 more, waits at the named_barrier at gemm.cpp:12: only 32 of...".
std::string describe(const GridContext& grid, const Stall& stall) {
  const Instruction& instruction = instruction_at(grid.code, stall.first.strand);
  return fmt::format(
      "{}{} waits {} at {}{}", name_unit(grid, stall.first.unit),
      stall.units > 1 ? fmt::format(", with {} more,", stall.units - 1) : "",
      stall.is_loop() ? "in the loop" : fmt::format("at the {}", info(instruction.op).name),
      to_string(instruction.location), stall.reason ? ": " + stall.reason->text : "");
}

} // namespace

Participants participants_at(const Code& code, const Strand& waiting) {
  return participants_of(instruction_at(code, waiting).op);
}

std::optional<StrandPosition> find_absentee(const Code& code, std::span<const Plane> planes,
                                            const Strand& waiting) {
  // A cluster has one barrier, which its units may reach at different lines.
  const bool takes_any_line = participants_at(code, waiting) == Participants::Cluster;
  return find_strand(planes, [&](const Strand& strand) {
    return strand.status != Status::Waiting ||
           (takes_any_line ? participants_at(code, strand) != Participants::Cluster
                           : strand.step != waiting.step);
  });
}

void check_attendance(const GridContext& grid, std::span<const Plane> planes, Participants widest) {
  for (const Plane& plane : planes) {
    check_party(grid, {&plane, 1}, Participants::Plane);
  }
  for (std::size_t i = 0; i + planes_per_warpgroup <= planes.size(); i += planes_per_warpgroup) {
    check_party(grid, planes.subspan(i, planes_per_warpgroup), Participants::Warpgroup);
  }
  check_party(grid, planes, widest);
}

void check_laps(const GridContext& grid, std::span<const Plane> planes, std::size_t step) {
  const Code& code = grid.code;
  const Step& meeting = code.steps[step];
  for (std::size_t depth = 0; depth < meeting.depth; ++depth) {
    const std::uint64_t lap = planes.front().laps(depth).front();
    for (const Plane& plane : planes) {
      const std::span<const std::uint64_t> laps = plane.laps(depth);
      const auto other = std::ranges::find_if(laps, [&](std::uint64_t own) { return own != lap; });
      if (other == laps.end()) {
        continue;
      }
      const Op op = code.function[meeting.id].op;
      throw unit_fault(
          grid, meeting.id, planes.front().id_of(0),
          fmt::format("waits at this {} in lap {} of the loop at {}, but {} waits there in lap {}; "
                      "every unit of the {} must reach it in the same lap",
                      info(op).name, lap + 1,
                      to_string(code.function[loop_around(code, step, depth)].location),
                      name_unit(grid, plane.id_of(other - laps.begin())), *other + 1,
                      name_of(participants_of(op))));
    }
  }
}

void report_deadlock(const GridContext& grid, std::span<Plane* const> planes,
                     std::string_view unstarted) {
  const std::vector<Stall> stalls = list_stalls(grid.code, planes);
  if (stalls.empty() || stalls.front().suspicion() == 0) {
    throw Error(ErrorKind::Internal, "the simulator is stuck with no unit in a loop");
  }
  const Stall& cause = stalls.front();
  const ValueId id = grid.code.steps[cause.first.strand.step].id;
  std::string text = "deadlock: " + name_unit(grid, cause.first.unit);
  if (cause.reason) {
    text += fmt::format(" waits at this {} for ever: {}", info(grid.code.function[id].op).name,
                        cause.reason->text);
  } else {
    text += " never leaves this loop, since no unit that can run changes what it reads; ";
    text += unstarted.empty() ? "see that what it waits for does not wait for it" : unstarted;
  }
  for (const Stall& other : std::span(stalls).subspan(1)) {
    text += ". Meanwhile " + describe(grid, other);
  }
  throw kernel_fault(grid, id, text);
}

} // namespace kiln::detail::sim

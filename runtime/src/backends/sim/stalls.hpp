// Explains why units that wait will never go on.
#pragma once

#include "runtime/src/backends/sim/plane.hpp"

namespace kiln::detail::sim {

/// A strand, and the first of its units.
struct StrandPosition {
  UnitId unit;
  Strand strand;
};

/// The units for which a waiting strand waits.
Participants participants_at(const Code& code, const Strand& waiting);

/// Units of these planes that have not come to where `waiting` waits.
std::optional<StrandPosition> find_absentee(const Code& code, std::span<const Plane> planes,
                                            const Strand& waiting);

/// Throws if any units wait for a group, up to `widest`, that will never be complete. The planes
/// are those of one such group, and each of their units waits or has ended.
void check_attendance(const GridContext& grid, std::span<const Plane> planes, Participants widest);

/// Throws unless the participants, which have all come to the Meet at `step`, are in
/// the same lap of each loop around it.
void check_laps(const GridContext& grid, std::span<const Plane> planes, std::size_t step);

/// Reports the loop in which some of these planes spin, or the barrier that they poll, and every
/// other place where they wait. `unstarted` says which cubes have found no room, if any.
[[noreturn]] void report_deadlock(const GridContext& grid, std::span<Plane* const> planes,
                                  std::string_view unstarted);

} // namespace kiln::detail::sim

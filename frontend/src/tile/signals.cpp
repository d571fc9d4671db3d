// Each plane arrives by itself, so that none waits for another.
#include "frontend/src/tile/signals.hpp"

#include "ir/src/ops/geometry.hpp"

#include <kiln/frontend/casts.hpp>

namespace kiln::detail {

StageSignals::StageSignals(const Holders& holders, int stages, int cubes)
    : stages_(stages), cubes_(cubes), full_(holders.s, stages, 1, "full"),
      empty_(holders.s, stages, holders.teams.size / plane_units * cubes, "empty"),
      stage_(holders.s.constant(0, u32)), previous_(holders.s.constant(0, u32)),
      phase_(holders.s.constant(0, u32)) {}

// The bound shows the passes that it is in range.
Int StageSignals::stage(int age) const {
  return cast(min(age == 0 ? stage_.get() : previous_.get(), stages_ - 1), index_type);
}

Int StageSignals::phase() const { return cast(phase_.get(), index_type); }

Bool StageSignals::is_own_to_fill(const Holders& holders) const {
  constexpr int planes = warpgroup_units / plane_units;
  return stage_ % planes == cast(holders.s.unit_pos(), u32) / plane_units % planes;
}

void StageSignals::reserve(const Int& bytes) const {
  empty_[stage()].wait(phase() - 1);
  full().arrive_expecting(bytes);
}

void StageSignals::release(const Holders& holders, int age, const Bool& exists) const {
  const Scope& s = holders.s;
  const Int unit = holders.digit({plane_units, 1});
  s.plane_barrier();
  s.if_(exists & (unit < cubes_), [&] {
    const Mbarrier empty = empty_[stage(age)];
    if (cubes_ == 1) {
      empty.arrive();
    } else if (holders.context.settings().has_pairs) {
      // With no partner, it arrives twice on its own.
      empty.of_cube(select(holders.context.has_partner(), unit, holders.context.own_cube()))
          .arrive();
    } else {
      empty.of_cube(unit).arrive();
    }
  });
}

void StageSignals::advance() const {
  const Bool ends_lap = stage_ == stages_ - 1;
  previous_ = stage_;
  stage_ = select(ends_lap, 0, stage_ + 1);
  phase_ = select(ends_lap, phase_ ^ 1, phase_);
}

} // namespace kiln::detail

// Each plane arrives by itself, so that none waits for another.
#include "frontend/src/tile/signals.hpp"

#include "ir/src/ops/geometry.hpp"

#include <kiln/frontend/casts.hpp>

namespace kiln::detail {

StageSignals::StageSignals(const Holders& holders, int stages, int cubes)
    : stages_(stages), cubes_(cubes), full_(holders.s, stages, 1, "full"),
      empty_(holders.s, stages, holders.teams.size / plane_units * cubes, "empty"),
      turn_(holders.s.constant(0, u32)) {}

Int StageSignals::stage(int age) const {
  const Int turn = age == 0 ? turn_.get() : select(turn_ == 0, (2 * stages_) - 1, turn_ - 1);
  // The bound shows the passes that it is in range.
  return cast(min(select(turn >= stages_, turn - stages_, turn), stages_ - 1), index_type);
}

Int StageSignals::phase() const { return cast(turn_ >= stages_, index_type); }

void StageSignals::reserve(const Int& bytes) const {
  empty_[stage()].wait(phase() - 1);
  full().arrive_expecting(bytes);
}

void StageSignals::release(const Holders& holders, int age) const {
  const Scope& s = holders.s;
  const Int unit = holders.digit({plane_units, 1});
  s.plane_barrier();
  s.if_(unit < cubes_, [&] {
    const Mbarrier empty = empty_[stage(age)];
    if (cubes_ == 1) {
      empty.arrive();
    } else if (holders.context.settings()
                   .has_pairs) { // With no partner, it arrives twice on its own.
      empty.of_cube(select(holders.context.has_partner(), unit, holders.context.own_cube()))
          .arrive();
    } else {
      empty.of_cube(unit).arrive();
    }
  });
}

void StageSignals::advance() const { turn_ = select(turn_ == (2 * stages_) - 1, 0, turn_ + 1); }

} // namespace kiln::detail

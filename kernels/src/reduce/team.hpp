// The units of a cube that share a job, and how their partial results become one.
#pragma once

#include "kernels/src/reduce/partials.hpp"
#include "kernels/src/reduce/plan.hpp"

namespace kiln::detail {

class Team {
public:
  Team(Scope& s, const Teamwork& teamwork);

  [[nodiscard]] int size() const { return size_; }
  /// The teams of a cube.
  [[nodiscard]] std::int64_t slots() const { return slots_; }
  /// Which of them this unit is in.
  [[nodiscard]] const Int& slot() const { return slot_; }
  /// Which of its team this unit is.
  [[nodiscard]] const Int& member() const { return member_; }

  /// Leaves the team's total in member 0. Every unit of the cube must reach it.
  void gather(RunningTotal& total) const;

private:
  /// Gives the members that each partial result then covers.
  int gather_by_shuffles(RunningTotal& total) const;

  Scope& s_;
  int size_;
  int pitch_;
  std::int64_t slots_;
  Int slot_;
  Int member_;
};

} // namespace kiln::detail

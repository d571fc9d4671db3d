// What keeps a loader and the units that it serves in step, as both go round a ring of stages.
#pragma once

#include "frontend/src/tile/holders.hpp"

#include <kiln/frontend/barriers.hpp>

namespace kiln::detail {

/// Each stage has an mbarrier that says it is full, and one that says it is empty.
class StageSignals {
public:
  /// A stage is free once so many `cubes` have read theirs: this one, or all of its cluster.
  StageSignals(const Holders& holders, int stages, int cubes);

  /// The current stage, or with an `age` of 1 the one before.
  [[nodiscard]] Int stage(int age = 0) const;
  [[nodiscard]] Mbarrier full() const { return full_[stage()]; }

  /// For the loader: whether this plane fills the current stage. One plane takes longer to ask for
  /// a small step than the tensor cores take to use it. Each has stages of its own, since a wait
  /// cannot tell apart phases that lie two laps apart.
  [[nodiscard]] Bool is_own_to_fill(const Holders& holders) const;
  /// For that plane: waits until the current stage is free, and says how many bytes will fill it.
  void reserve(const Int& bytes) const;
  void await_full() const { full().wait(phase()); }
  /// Frees a stage if it exists, once this plane has read it.
  void release(const Holders& holders, int age, const Bool& exists) const;
  void advance() const;

private:
  [[nodiscard]] Int phase() const;

  int stages_;
  int cubes_;
  Mbarriers full_;
  Mbarriers empty_;
  /// Each has its own variable, since a step of a small tile takes as long as its scalar
  /// arithmetic.
  mutable Var<Int> stage_;
  mutable Var<Int> previous_;
  mutable Var<Int> phase_;
};

} // namespace kiln::detail

// Barriers for some of a cube's units, and the wait for the launch before this one.
#pragma once

#include <kiln/frontend/scope.hpp>

namespace kiln {

/// A counter in shared memory. Its phase is complete when it has had all its arrivals, and all the
/// bytes that they expect. Then the next phase begins.
class KILN_API Mbarrier {
public:
  explicit Mbarrier(detail::Element element) : element_(std::move(element)) {}

  /// Counts once for each unit that calls it. Whoever waits for the phase then sees what this unit
  /// wrote before. On another cube's mbarrier, it tells only that the unit's reads are over.
  void arrive(Location at = Location::current()) const { arrive_expecting(0, at); }
  /// Arrives, and makes the phase also wait for this many bytes of TMA's loads.
  void arrive_expecting(std::int64_t bytes, Location at = Location::current()) const;
  /// The same, for a count that is known only as the kernel runs.
  void arrive_expecting(const Int& bytes, Location at = Location::current()) const;

  /// Waits until that phase, counted from 0, is complete. Only its lowest bit matters, so it must
  /// be the current phase or the one before. Phase -1 is complete from the start.
  void wait(Operand<Kind::Int> phase) const;

  /// This mbarrier's counterpart in the cube whose `cube_pos_in_cluster` is `cube`, to arrive on.
  [[nodiscard]] Mbarrier of_cube(Operand<Kind::Int> cube) const;

  /// For the Builder.
  [[nodiscard]] const detail::Element& element() const { return element_; }

private:
  detail::Element element_;
};

/// Some mbarriers whose phases each take `arrivals`. They need `Feature::Tma`.
class KILN_API Mbarriers {
public:
  /// The cube's first unit sets them up. Pass a `barrier` before using them, or a `cluster_barrier`
  /// if other cubes use them.
  Mbarriers(const Scope& s, int count, int arrivals, const std::string& name = "",
            Location at = Location::current());

  Mbarrier operator[](Operand<Kind::Int> index) const {
    return Mbarrier(detail::Element(words_.value(), index));
  }

private:
  Shared<Int> words_;
};

/// Waits until `units` units, in whole planes, have come to the barrier with this number, from 1 to
/// 15. They then see what the others wrote before it.
KILN_API void named_barrier(const Scope& s, Operand<Kind::Int> number, int units);

/// Comes to such a barrier, and goes on without waiting.
KILN_API void named_arrive(const Scope& s, Operand<Kind::Int> number, int units);

/// Waits for the stream's previous launch. A kernel that calls it may start before that one ends,
/// so each unit must call it before it touches a tensor. Before sm_90, nothing starts early.
KILN_API void await_previous_launch(const Scope& s, Location at = Location::current());

/// Once every cube has called it or ended, a next kernel that awaits this one may start.
KILN_API void allow_next_launch(const Scope& s, Location at = Location::current());

} // namespace kiln

// Which accesses happen before which, as barriers, fences and atomics decide it.
#pragma once

#include "runtime/src/backends/sim/clock.hpp"

#include <kiln/ir/op.hpp>

#include <map>
#include <unordered_map>
#include <vector>

namespace kiln::detail::sim {

/// What atomic writes have published at one address.
struct Sequence {
  UnitId last_writer = 0;
  /// For each group, what its units released at a scope that covers it.
  std::unordered_map<Clock::Key, Clock> released{};
};

/// The sequences of one memory, by address.
using Sequences = std::unordered_map<const std::byte*, Sequence>;

/// One unit's atomic operation.
struct Atomic {
  UnitId unit;
  const std::byte* address;
  MemoryOrder order;
  Group scope;
};

/// What some units know to have happened, as an mbarrier or a named barrier hands it on.
struct Past {
  Clock seen;
  /// What is known to be over, though its writes may not be visible.
  Clock finished;
  /// What a proxy fence has made visible to TMA and to `wgmma`.
  Clock fenced;

  void join(const Past& other);
  /// What is left of it when it reaches another cube, with no fence at the cluster's scope.
  [[nodiscard]] Past weakened() const;
};

/// What the units of one cluster know to have happened.
///
/// A fact says that all which some group did before some time has happened. A barrier's fact is
/// one number, so only kernels with fences or ordered atomics pay for clocks.
class Ordering {
public:
  /// `now` is the launch's time.
  Ordering(Time& now, std::size_t cubes);

  /// Starts afresh for another cluster. Gives a time before all that it does.
  Time restart();

  /// Whether what `earlier` did at `time` happens before what `unit` does next.
  [[nodiscard]] bool precedes(UnitId earlier, Time time, UnitId unit) const;
  /// Whether it is over by then, which is all that matters of a read.
  [[nodiscard]] bool has_finished(UnitId earlier, Time time, UnitId unit) const;
  /// Whether a proxy fence lies between the two.
  [[nodiscard]] bool is_fenced(UnitId earlier, Time time, UnitId unit) const;
  /// Whether it would precede, had the unit acquired what its relaxed reads have found.
  [[nodiscard]] bool is_unacquired(UnitId earlier, Time time, UnitId unit) const;
  /// As `precedes` for an atomic write at `time`, by way of an atomic read that came after it.
  [[nodiscard]] bool has_observed(const std::byte* address, Time time, UnitId unit) const;

  /// All the units of a group meet, and pool what they know.
  void barrier(Group group, UnitId unit);
  void fence(UnitId unit, Group scope);
  void proxy_fence(UnitId unit);

  /// All that the unit knows, and what it has done itself.
  Past release(UnitId unit);
  /// Every unit of the group around `unit` learns it.
  void acquire(Group group, UnitId unit, const Past& past);
  /// Every unit of the group learns that what the agent did before `time` is over.
  void learn(Group group, UnitId unit, UnitId agent, Time time);
  /// Gives a time after all that has been done.
  Time tick();

  /// The reading half of an atomic.
  void read(const Atomic& atomic, const Sequences& sequences);
  /// Notes that the unit has the value which it read, and so comes after the writes that made it.
  void observe(const Atomic& atomic);
  /// Ends the sequence of another unit, as a write that reads nothing does.
  static void overwrite(const Atomic& atomic, Sequences& sequences);
  /// The writing half of an atomic.
  void write(const Atomic& atomic, Sequences& sequences);

private:
  /// A clock for each of the scopes: cube, cluster and device.
  using ByScope = std::array<Clock, 3>;

  struct Knowledge : Past {
    /// What relaxed reads have found, for a later fence to acquire.
    ByScope unacquired;
    /// What fences have released, for a later relaxed write to publish.
    ByScope unpublished;
  };

  /// Calls `visit` with what each group around the unit knows.
  template <class Visit> void for_each_knowledge(UnitId unit, const Visit& visit) const;
  /// Calls `visit(group, position in a ByScope)` for each scope up to `widest`.
  template <class Visit> void for_each_scope(Group widest, const Visit& visit) const;

  [[nodiscard]] Time last_barrier(Group group, UnitId unit) const;
  /// All that happens before what the unit does next.
  Clock snapshot(UnitId unit);
  /// Whether that clock of any group around the unit has what `earlier` did at `time`.
  [[nodiscard]] bool knows(Clock Past::* clock, UnitId earlier, Time time, UnitId unit) const;

  Time& now_;
  std::size_t cubes_;
  /// By group: the time of the last barrier of each plane, each cube and the cluster.
  std::array<std::vector<Time>, 4> barriers_;
  /// Only of the groups that know more than their barriers tell.
  std::map<Clock::Key, Knowledge> knowledge_;
};

} // namespace kiln::detail::sim

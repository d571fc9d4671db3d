// What the simulator keeps about work in flight, and about the barriers that count.
#pragma once

#include "runtime/src/backends/sim/shadow.hpp"

#include <deque>
#include <optional>

namespace kiln::detail::sim {

/// The groups that a unit or a warpgroup has committed.
class CommitQueue {
public:
  /// The group has what was issued before `time`.
  void commit(Time time) {
    if (commits_.size() == remembered) {
      commits_.pop_front();
    }
    commits_.push_back(time);
  }

  /// What was issued before this time is over, once at most `pending` groups are not.
  [[nodiscard]] Time settled(std::int64_t pending) const {
    return pending < std::ssize(commits_) ? commits_.end()[-1 - pending] : 0;
  }

private:
  /// One more than a wait can leave pending.
  static constexpr std::size_t remembered = 64;
  std::deque<Time> commits_;
};

/// What one phase of an mbarrier has counted.
struct Phase {
  std::int64_t arrivals = 0;
  std::int64_t expected_bytes = 0;
  std::int64_t landed_bytes = 0;
  /// The last arrival that expected bytes, and the last copy that brought some.
  std::optional<ValueId> expectation;
  std::optional<ValueId> copy;
};

struct MbarrierState {
  Trace init;
  /// The agent of the copies that report to this mbarrier.
  UnitId agent = 0;
  std::int64_t arrivals = 0;
  std::uint64_t completed_phases = 0;
  Phase current{};
  Phase previous{};
  /// A time in the previous phase. Whoever has waited for that knows the agent to be past it.
  Time completed_at = 0;
  /// What all arrivals have known, and what those of the completed phases did.
  Past gathered{};
  Past released{};
};

struct NamedBarrierState {
  std::int64_t arrived_units = 0;
  /// The first arrival of this round.
  ValueId opener{};
  std::uint64_t completed_rounds = 0;
  Past gathered{};
  Past released{};
};

/// A local array to which `wgmma`s add, in one plane.
struct AccumulatorState {
  /// The last of them, until a wait that names the array has seen it end.
  std::optional<Trace> in_flight;
  /// Whether a `wgmma_fence` has named the array since the units last touched it.
  bool is_fenced = false;
};

} // namespace kiln::detail::sim

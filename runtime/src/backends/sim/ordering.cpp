// PTX's causality order. Fences are sequentially consistent, so a barrier also pools what they
// have yet to acquire or publish: one unit's fence then serves another's atomic.
#include "runtime/src/backends/sim/ordering.hpp"

#include "ir/src/fail.hpp"

#include <algorithm>
#include <limits>

namespace kiln::detail::sim {
namespace {

constexpr std::array groups_in_cluster{Group::Unit, Group::Plane, Group::Cube, Group::Cluster};
constexpr int group_bits = 3;

/// In order of their keys, a group comes just before those that it holds.
constexpr Clock::Key key_of(Group group, UnitId unit) {
  const int depth = static_cast<int>(Group::Device) - static_cast<int>(group);
  return first_of(group, unit) << group_bits | static_cast<Clock::Key>(depth);
}

/// The first key after those of a group and of all that it holds.
constexpr Clock::Key key_after(Group group, UnitId unit) {
  return (first_of(group, unit) + (UnitId{1} << bits_within(group))) << group_bits;
}

Clock::Key key_of(const std::byte* address) {
  return reinterpret_cast<Clock::Key>(address) | Clock::Key{1} << 63;
}

bool acquires(MemoryOrder order) {
  return order == MemoryOrder::Acquire || order == MemoryOrder::AcquireRelease;
}

bool releases(MemoryOrder order) {
  return order == MemoryOrder::Release || order == MemoryOrder::AcquireRelease;
}

bool covers(const Clock& clock, UnitId earlier, Time time) {
  if (is_agent(earlier)) {
    return time < clock.at(earlier);
  }
  return std::ranges::any_of(groups_in_cluster,
                             [&](Group group) { return time < clock.at(key_of(group, earlier)); });
}

} // namespace

void Past::join(const Past& other) {
  seen.join(other.seen);
  finished.join(other.finished);
  fenced.join(other.fenced);
}

Past Past::weakened() const {
  Past weak{.seen = {}, .finished = finished, .fenced = fenced};
  weak.finished.join(seen);
  return weak;
}

Ordering::Ordering(Time& now, std::size_t cubes) : now_(now), cubes_(cubes) {
  for (const Group group : {Group::Plane, Group::Cube, Group::Cluster}) {
    const std::size_t units = cubes << bits_within(Group::Cube);
    barriers_[static_cast<std::size_t>(group)].resize(((units - 1) >> bits_within(group)) + 1);
  }
}

template <class Visit> void Ordering::for_each_knowledge(UnitId unit, const Visit& visit) const {
  for (const Group group : groups_in_cluster) {
    if (const auto found = knowledge_.find(key_of(group, unit)); found != knowledge_.end()) {
      visit(found->second);
    }
  }
}

template <class Visit> void Ordering::for_each_scope(Group widest, const Visit& visit) const {
  std::size_t position = 0;
  for (Group scope = Group::Cube; scope <= widest; scope = wider(scope), ++position) {
    if (scope != Group::Cluster || cubes_ > 1) {
      visit(scope, position);
    }
  }
}

Time Ordering::restart() {
  knowledge_.clear();
  const Time before = now_;
  // So whoever synchronises with any unit of a cube learns that the cube has started.
  std::ranges::fill(barriers_[static_cast<std::size_t>(Group::Cube)], tick());
  return before;
}

bool Ordering::precedes(UnitId earlier, Time time, UnitId unit) const {
  if (earlier == unit) {
    return true;
  }
  for (Group group = common_group(earlier, unit); group < Group::Device; group = wider(group)) {
    if (time < last_barrier(group, unit)) {
      return true;
    }
  }
  return knows(&Past::seen, earlier, time, unit) ||
         (is_agent(earlier) && knows(&Past::finished, earlier, time, unit));
}

bool Ordering::has_finished(UnitId earlier, Time time, UnitId unit) const {
  return precedes(earlier, time, unit) || knows(&Past::finished, earlier, time, unit);
}

bool Ordering::is_fenced(UnitId earlier, Time time, UnitId unit) const {
  return knows(&Past::fenced, earlier, time, unit);
}

bool Ordering::knows(Clock Past::* clock, UnitId earlier, Time time, UnitId unit) const {
  bool is_known = false;
  for_each_knowledge(unit, [&](const Knowledge& knowledge) {
    is_known = is_known || covers(knowledge.*clock, earlier, time);
  });
  return is_known;
}

bool Ordering::is_unacquired(UnitId earlier, Time time, UnitId unit) const {
  bool is_found = false;
  for_each_knowledge(unit, [&](const Knowledge& knowledge) {
    for (const Clock& released : knowledge.unacquired) {
      is_found = is_found || covers(released, earlier, time);
    }
  });
  return is_found;
}

bool Ordering::has_observed(const std::byte* address, Time time, UnitId unit) const {
  bool is_known = false;
  for_each_knowledge(unit, [&](const Knowledge& knowledge) {
    is_known = is_known || time < knowledge.seen.at(key_of(address));
  });
  return is_known;
}

void Ordering::barrier(Group group, UnitId unit) {
  barriers_[static_cast<std::size_t>(group)][place_of(unit, group, Group::Cluster)] = tick();
  const Clock::Key key = key_of(group, unit);
  auto member = knowledge_.upper_bound(key);
  while (member != knowledge_.end() && member->first < key_after(group, unit)) {
    Knowledge& pool = knowledge_[key];
    pool.join(member->second);
    for_each_scope(Group::Device, [&](Group, std::size_t scope) {
      pool.unacquired[scope].join(member->second.unacquired[scope]);
      pool.unpublished[scope].join(member->second.unpublished[scope]);
    });
    member = knowledge_.erase(member);
  }
}

void Ordering::fence(UnitId unit, Group scope) {
  Knowledge& own = knowledge_[key_of(Group::Unit, unit)];
  for_each_knowledge(unit, [&](const Knowledge& knowledge) {
    for_each_scope(scope, [&](Group, std::size_t i) { own.seen.join(knowledge.unacquired[i]); });
  });
  const Clock past = snapshot(unit);
  for_each_scope(scope, [&](Group, std::size_t i) { own.unpublished[i] = past; });
}

void Ordering::proxy_fence(UnitId unit) {
  const Clock past = snapshot(unit);
  knowledge_[key_of(Group::Unit, unit)].fenced.join(past);
}

Past Ordering::release(UnitId unit) {
  Past past;
  for_each_knowledge(unit, [&](const Knowledge& knowledge) { past.join(knowledge); });
  past.seen = snapshot(unit);
  return past;
}

void Ordering::acquire(Group group, UnitId unit, const Past& past) {
  knowledge_[key_of(group, unit)].join(past);
}

void Ordering::learn(Group group, UnitId unit, UnitId agent, Time time) {
  knowledge_[key_of(group, unit)].seen.advance(agent, time);
}

void Ordering::read(const Atomic& atomic, const Sequences& sequences) {
  const auto sequence = sequences.find(atomic.address);
  if (sequence == sequences.end()) {
    return;
  }
  Knowledge& own = knowledge_[key_of(Group::Unit, atomic.unit)];
  for_each_scope(atomic.scope, [&](Group scope, std::size_t i) {
    const auto released = sequence->second.released.find(key_of(scope, atomic.unit));
    if (released != sequence->second.released.end()) {
      (acquires(atomic.order) ? own.seen : own.unacquired[i]).join(released->second);
    }
  });
}

void Ordering::observe(const Atomic& atomic) {
  knowledge_[key_of(Group::Unit, atomic.unit)].seen.advance(key_of(atomic.address), tick());
}

void Ordering::overwrite(const Atomic& atomic, Sequences& sequences) {
  const auto sequence = sequences.find(atomic.address);
  if (sequence != sequences.end() && sequence->second.last_writer != atomic.unit) {
    sequences.erase(sequence);
  }
}

void Ordering::write(const Atomic& atomic, Sequences& sequences) {
  const Clock past = releases(atomic.order) ? snapshot(atomic.unit) : Clock{};
  for_each_scope(atomic.scope, [&](Group scope, std::size_t i) {
    Clock published = past;
    for_each_knowledge(
        atomic.unit, [&](const Knowledge& knowledge) { published.join(knowledge.unpublished[i]); });
    if (!published.empty()) {
      Sequence& sequence = sequences[atomic.address];
      sequence.last_writer = atomic.unit;
      sequence.released[key_of(scope, atomic.unit)].join(published);
    }
  });
}

Time Ordering::last_barrier(Group group, UnitId unit) const {
  return barriers_[static_cast<std::size_t>(group)][place_of(unit, group, Group::Cluster)];
}

Clock Ordering::snapshot(UnitId unit) {
  Clock past;
  for_each_knowledge(unit, [&](const Knowledge& knowledge) { past.join(knowledge.seen); });
  Time covered = 0; // A wider group's later barrier says all that a narrower one's does.
  for (const Group group : {Group::Cluster, Group::Cube, Group::Plane}) {
    if (last_barrier(group, unit) > covered) {
      covered = last_barrier(group, unit);
      past.advance(key_of(group, unit), covered);
    }
  }
  past.advance(key_of(Group::Unit, unit), tick());
  return past;
}

Time Ordering::tick() {
  if (now_ == std::numeric_limits<Time>::max()) {
    fail(ErrorKind::InvalidLaunch,
         "the simulator follows at most {} synchronisations in a launch; use a smaller input",
         now_);
  }
  return ++now_;
}

} // namespace kiln::detail::sim

// Two accesses race if one writes, neither happens before the other, and they are not both atomic
// at scopes that cover both units.
#include "runtime/src/backends/sim/shadow.hpp"

namespace kiln::detail::sim {

Trace* Shadow::Traces::find(std::size_t cell) const {
  const std::size_t page = cell / page_cells;
  return page < pages_.size() && pages_[page] ? &(*pages_[page])[cell % page_cells] : nullptr;
}

Trace& Shadow::Traces::at(std::size_t cell) {
  if (Trace* trace = find(cell)) {
    return *trace;
  }
  const std::size_t page = cell / page_cells;
  pages_.resize(std::max(pages_.size(), page + 1));
  pages_[page] = std::make_unique<std::array<Trace, page_cells>>();
  return *find(cell);
}

const Trace* Shadow::visit(std::size_t cell, const Probe& probe, const Ordering& ordering) {
  for (const Touch touch : {Touch::Write, Touch::AtomicWrite, Touch::Read, Touch::AtomicRead}) {
    // Units that all store the same bits leave those bits, whichever comes last.
    const bool agrees = probe.repeats && touch == Touch::Write;
    if (touches_.has(touch) && (is_write(touch) || is_write(probe.touch)) && !agrees) {
      if (const Trace* rival = find_race(cell, touch, probe, ordering)) {
        return rival;
      }
    }
  }
  remember(cell, probe, ordering);
  return nullptr;
}

const Trace* Shadow::find_plain_write(std::size_t cell) const {
  const Trace* last = nullptr;
  for (const Touch touch : {Touch::Write, Touch::AtomicWrite}) {
    const Trace* write = histories_[static_cast<std::size_t>(touch)].latest.find(cell);
    if (write != nullptr && write->time > (last == nullptr ? forgotten_ : last->time)) {
      last = write;
    }
  }
  return last == nullptr || is_tma_copy(function_[last->instruction].op) ? nullptr : last;
}

bool Shadow::is_concurrent(const Trace* earlier, Touch touch, const Probe& probe,
                           const Ordering& ordering) const {
  if (earlier == nullptr || earlier->time <= forgotten_) {
    return false;
  }
  return is_write(touch) ? !ordering.precedes(earlier->unit, earlier->time, probe.unit)
                         : !ordering.has_finished(earlier->unit, earlier->time, probe.unit);
}

bool Shadow::is_coherent(const Trace& atomic, const Probe& probe, const Ordering& ordering) const {
  const Instruction& earlier = function_[atomic.instruction];
  if (is_plain(probe.touch)) {
    return probe.is_observer && earlier.op != Op::AtomicLoad &&
           ordering.has_observed(probe.address, atomic.time, probe.trace.unit);
  }
  return common_group(atomic.unit, probe.trace.unit) <=
         std::min(scope_of(earlier), scope_of(function_[probe.trace.instruction]));
}

const Trace* Shadow::find_race(std::size_t cell, Touch touch, const Probe& probe,
                               const Ordering& ordering) const {
  const History& history = histories_[static_cast<std::size_t>(touch)];
  for (const Trace* earlier : {history.latest.find(cell), history.farthest.find(cell)}) {
    if (is_concurrent(earlier, touch, probe, ordering) &&
        (is_plain(touch) || !is_coherent(*earlier, probe, ordering))) {
      return earlier;
    }
  }
  return nullptr;
}

void Shadow::remember(std::size_t cell, const Probe& probe, const Ordering& ordering) {
  History& history = histories_[static_cast<std::size_t>(probe.touch)];
  Trace& latest = history.latest.at(cell);
  if (is_concurrent(&latest, probe.touch, probe, ordering)) {
    Trace& farthest = history.farthest.at(cell);
    const UnitId unit = probe.trace.unit;
    if (common_group(latest.unit, unit) >= common_group(farthest.unit, unit) ||
        !is_concurrent(&farthest, probe.touch, probe, ordering)) {
      farthest = latest;
    }
  }
  latest = probe.trace;
}

} // namespace kiln::detail::sim

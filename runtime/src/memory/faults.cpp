// A span is settled once its work is known to be done. It then has only its list of faults, so a
// stream's past takes no memory.
#include "runtime/src/memory/faults.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

#include <algorithm>
#include <vector>

namespace kiln::detail {

/// Says that a stream's later waits leave a fault out, on one thread or on `every_thread`.
struct FaultReceipt {
  std::weak_ptr<Fault> fault;
  ThreadSerial thread;
};
using FaultReceipts = std::vector<FaultReceipt>;

struct Fault {
  Error error;
  /// An earlier fault has a lower one.
  std::uint64_t serial;
  /// The receipts of the streams on which the kernel may have run.
  std::set<std::shared_ptr<FaultReceipts>> origin_receipts{};
};

/// The positions in it are those of its own stream, except for a dependency's `up_to`.
struct FaultSpan {
  struct Slot {
    std::shared_ptr<FaultSlot> slot;
    /// The position of a fault whose offset is 0.
    StreamPosition start;
  };

  struct Dependency {
    std::shared_ptr<FaultSpan> span;
    /// The span's faults at higher positions do not count.
    StreamPosition up_to = end_of_stream;
    /// The position of the wait. Unset for the stream's previous span, whose faults keep their
    /// positions.
    std::optional<StreamPosition> position{};
  };

  struct Entry {
    std::shared_ptr<Fault> fault;
    StreamPosition position;
    /// The threads that have had it, and to which this span does not throw it again.
    std::vector<ThreadSerial> receivers{};
    /// The `submitter` of the span that brought it to this stream, once that is settled.
    std::optional<ThreadSerial> submitter{};
  };

  /// All the spans of a stream share them.
  std::shared_ptr<FaultReceipts> receipts;
  /// A copy from when the span ended, since an event throws its faults every time.
  FaultReceipts receipts_at_end{};
  /// The position from which the host program may have replayed its graphs, if it can.
  std::optional<StreamPosition> exposed_from{};
  /// The one thread that queued its steps, or 0.
  ThreadSerial submitter = 0;
  bool is_settled = false;
  /// The stream's own is first.
  std::vector<Slot> slots{};
  std::vector<Dependency> earlier{};
  /// In the order of their faults' serials.
  std::vector<Entry> faults{};
};

namespace {

constexpr ThreadSerial every_thread = 0;

/// These limits bound the memory of a program that never asks for its faults. A span keeps its
/// first fault, which the others may follow from, and its latest, which the fewest streams have
/// thrown.
constexpr std::size_t most_span_faults = 32;
constexpr std::size_t most_unthrown_faults = 1024;

bool has_receipt(const FaultReceipts& receipts, const Fault& fault, ThreadSerial thread) {
  return llvm::any_of(receipts, [&](const FaultReceipt& receipt) {
    return receipt.thread == thread && receipt.fault.lock().get() == &fault;
  });
}

void drop_expired(FaultReceipts& receipts) {
  std::erase_if(receipts, [](const FaultReceipt& receipt) { return receipt.fault.expired(); });
}

void add_receipt(FaultReceipts& receipts, const std::shared_ptr<Fault>& fault,
                 ThreadSerial thread) {
  drop_expired(receipts);
  if (!has_receipt(receipts, *fault, thread)) {
    receipts.push_back({.fault = fault, .thread = thread});
  }
}

void apply_receipt(FaultSpan& span, const FaultReceipt& receipt) {
  const auto entry = std::ranges::find(span.faults, receipt.fault.lock(), &FaultSpan::Entry::fault);
  if (entry == span.faults.end()) {
    return;
  }
  if (receipt.thread == every_thread) {
    span.faults.erase(entry);
  } else if (!llvm::is_contained(entry->receivers, receipt.thread)) {
    entry->receivers.push_back(receipt.thread);
  }
}

void add_fault(FaultSpan& span, FaultSpan::Entry entry) {
  std::vector<FaultSpan::Entry>& faults = span.faults;
  const auto place = std::ranges::lower_bound(
      faults, entry.fault->serial, {}, [](const auto& other) { return other.fault->serial; });
  if (place != faults.end() && place->fault == entry.fault) {
    place->position = std::min(place->position, entry.position);
    place->submitter = place->submitter ? place->submitter : entry.submitter;
    std::erase_if(place->receivers, [&](ThreadSerial thread) {
      return !llvm::is_contained(entry.receivers, thread);
    });
    return;
  }
  faults.insert(place, std::move(entry));
  if (faults.size() > most_span_faults) { // The third then stands for the second too.
    faults[2].position = std::min(faults[1].position, faults[2].position);
    faults.erase(faults.begin() + 1);
  }
}

/// Replaces the earlier spans that are settled by their faults.
void absorb_settled(FaultSpan& span) {
  std::erase_if(span.earlier, [&](const FaultSpan::Dependency& earlier) {
    if (!earlier.span->is_settled) {
      return false;
    }
    for (FaultSpan::Entry entry : earlier.span->faults) {
      if (entry.position > earlier.up_to) {
        continue;
      }
      if (earlier.position) {
        entry.position = *earlier.position;
        entry.submitter.reset();
      }
      add_fault(span, std::move(entry));
    }
    return true;
  });
}

/// Nothing if none of the span's kernels report there.
std::optional<StreamPosition> start_of_slot(const FaultSpan& span, const FaultSlot& slot) {
  const auto found =
      llvm::find_if(span.slots, [&](const auto& held) { return held.slot.get() == &slot; });
  return found == span.slots.end() ? std::nullopt : std::optional(found->start);
}

} // namespace

void FaultTracker::check() {
  const std::scoped_lock lock(mutex_);
  collect_all();
  if (unthrown_.empty()) {
    return;
  }
  const std::shared_ptr<Fault> fault = std::move(unthrown_.front());
  unthrown_.pop_front();
  for (const std::shared_ptr<FaultReceipts>& receipts : fault->origin_receipts) {
    add_receipt(*receipts, fault, this_thread_serial());
  }
  throw Error(fault->error);
}

void FaultTracker::collect() {
  const std::scoped_lock lock(mutex_);
  collect_all();
}

FaultSlot& FaultTracker::host_graph_slot() {
  std::unique_lock lock(mutex_);
  if (!host_graph_slot_) {
    lock.unlock();
    const std::shared_ptr<FaultSlot> made = make_slot_();
    lock.lock();
    host_graph_slot_ = host_graph_slot_ ? host_graph_slot_ : made;
  }
  return *host_graph_slot_;
}

/// A full slot drops later faults. So its fault goes to every span whose kernels may have met it.
void FaultTracker::collect(FaultSlot& slot) {
  const std::optional<FaultSlot::Report> report = slot.take();
  if (!report) {
    return;
  }
  ++known_faults;
  slot.has_had_fault_ = true;
  const auto fault =
      std::make_shared<Fault>(Fault{.error = report->error, .serial = ++last_serial_});
  for (const std::shared_ptr<FaultSpan>& span : unsettled_) {
    if (const std::optional<StreamPosition> start =
            &slot == host_graph_slot_.get() ? span->exposed_from : start_of_slot(*span, slot)) {
      add_fault(*span, {.fault = fault, .position = *start + report->offset});
      fault->origin_receipts.insert(span->receipts);
    }
  }
  if (unthrown_.size() < most_unthrown_faults) {
    unthrown_.push_back(fault);
  }
}

void FaultTracker::collect_all() {
  for (const std::shared_ptr<FaultSpan>& span : unsettled_) {
    for (const FaultSpan::Slot& held : span->slots) {
      collect(*held.slot);
    }
  }
  if (host_graph_slot_) {
    collect(*host_graph_slot_);
  }
}

/// Thousands of spans may be queued, so it keeps a stack of its own.
void FaultTracker::settle(FaultSpan& last) {
  llvm::SmallVector<FaultSpan*> path{&last};
  while (!path.empty()) {
    FaultSpan& span = *path.back();
    absorb_settled(span);
    if (span.earlier.empty()) {
      close(span);
      path.pop_back();
    } else {
      path.push_back(span.earlier.front().span.get());
    }
  }
}

/// The caller holds the span.
void FaultTracker::close(FaultSpan& span) {
  if (span.is_settled) {
    return;
  }
  for (const FaultSpan::Slot& held : span.slots) {
    collect(*held.slot);
  }
  if (span.exposed_from && host_graph_slot_) {
    collect(*host_graph_slot_);
  }
  for (const FaultReceipt& receipt : std::exchange(span.receipts_at_end, {})) {
    apply_receipt(span, receipt);
  }
  for (FaultSpan::Entry& entry : span.faults) {
    entry.submitter = entry.submitter.value_or(span.submitter);
  }
  span.is_settled = true;
  span.slots.clear();
  unsettled_.erase(std::shared_ptr<FaultSpan>(std::shared_ptr<FaultSpan>(), &span));
}

bool FaultMark::is_settled() const {
  if (!span_) {
    return true;
  }
  const std::scoped_lock lock(tracker_->mutex_);
  return span_->is_settled;
}

void FaultMark::settle() const {
  if (span_) {
    const std::scoped_lock lock(tracker_->mutex_);
    tracker_->settle(*span_);
  }
}

void FaultMark::throw_for_event() const { throw_first(this_thread_serial()); }

void FaultMark::throw_for_stream() const { throw_first(every_thread); }

void FaultMark::throw_first(ThreadSerial receiver) const {
  if (!span_) {
    return;
  }
  const std::scoped_lock lock(tracker_->mutex_);
  tracker_->settle(*span_);
  const Fault* first = nullptr;
  for (const FaultSpan::Entry& entry : span_->faults) {
    if (!llvm::is_contained(entry.receivers, this_thread_serial())) {
      add_receipt(*span_->receipts, entry.fault, receiver);
      std::erase(tracker_->unthrown_, entry.fault);
      first = first == nullptr ? entry.fault.get() : first;
    } else if (entry.submitter == this_thread_serial()) {
      add_receipt(*span_->receipts, entry.fault, receiver);
    }
  }
  if (first != nullptr) {
    throw Error(first->error);
  }
}

StreamFaults::StreamFaults(std::shared_ptr<FaultTracker> tracker)
    : tracker_(std::move(tracker)), slot_(tracker_->make_slot_()),
      open_(std::make_shared<FaultSpan>(
          FaultSpan{.receipts = std::make_shared<FaultReceipts>(),
                    .slots = {{.slot = slot_, .start = slot_start_}}})) {
  const std::scoped_lock lock(tracker_->mutex_);
  tracker_->unsettled_.insert(open_);
}

StreamFaults::~StreamFaults() {
  const std::scoped_lock lock(tracker_->mutex_);
  tracker_->close(*open_);
  open_.reset();
}

void StreamFaults::with_graph_slot(const std::shared_ptr<FaultSlot>& slot,
                                   const std::function<void()>& queue) {
  const std::scoped_lock queueing(queueing_);
  note_submitter();
  {
    const std::scoped_lock lock(tracker_->mutex_);
    if (!start_of_slot(*open_, *slot)) {
      tracker_->collect(*slot); // What it holds by now is an earlier replay's.
      open_->slots.push_back({.slot = slot, .start = advance()});
    }
  }
  queue();
}

FaultMark StreamFaults::mark() {
  const std::scoped_lock queueing(queueing_);
  const std::shared_ptr<FaultSlot> next_slot = slot_->is_in_use() ? tracker_->make_slot_() : slot_;
  const std::scoped_lock lock(tracker_->mutex_);
  FaultSpan& span = *open_;
  absorb_settled(span);
  drop_expired(*span.receipts);
  span.submitter = std::exchange(submitter_, std::nullopt).value_or(0);
  const bool adds_nothing = next_slot == slot_ && span.slots.size() == 1 && span.faults.empty() &&
                            !(span.exposed_from && tracker_->host_graph_slot_);
  FaultMark mark;
  if (adds_nothing && span.earlier.empty()) {
    return mark;
  }
  mark.tracker_ = tracker_;
  if (adds_nothing && span.receipts->empty() && span.earlier.size() == 1 &&
      !span.earlier.front().position) {
    mark.span_ = span.earlier.front().span;
    return mark;
  }

  span.receipts_at_end = *span.receipts;
  const auto next = std::make_shared<FaultSpan>(
      FaultSpan{.receipts = span.receipts,
                .exposed_from = span.exposed_from ? std::optional(advance()) : std::nullopt,
                .slots = {{.slot = next_slot, .start = position() + 1}},
                .earlier = {{.span = open_}}});
  tracker_->unsettled_.insert(next);
  if (next_slot == slot_) {
    span.slots.erase(span.slots.begin());
  }
  slot_ = next_slot;
  slot_start_ = next->slots.front().start;
  mark.span_ = std::exchange(open_, next);
  return mark;
}

void StreamFaults::follow(const FaultMark& mark, StreamPosition up_to) {
  if (!mark.span_ || up_to == 0) {
    return;
  }
  const std::scoped_lock queueing(queueing_);
  note_submitter();
  const std::scoped_lock lock(tracker_->mutex_);
  if (llvm::none_of(open_->earlier, [&](const FaultSpan::Dependency& earlier) {
        return earlier.span == mark.span_ && earlier.up_to >= up_to;
      })) {
    open_->earlier.push_back({.span = mark.span_, .up_to = up_to, .position = advance()});
  }
  absorb_settled(*open_);
}

void StreamFaults::expose() {
  const std::scoped_lock queueing(queueing_);
  const std::scoped_lock lock(tracker_->mutex_);
  if (!open_->exposed_from) {
    open_->exposed_from = advance();
  }
}

bool StreamFaults::is_quiet() {
  const std::scoped_lock lock(tracker_->mutex_);
  absorb_settled(*open_);
  return open_->earlier.empty() && llvm::all_of(open_->faults, [&](const FaultSpan::Entry& entry) {
           return has_receipt(*open_->receipts, *entry.fault, every_thread);
         });
}

} // namespace kiln::detail

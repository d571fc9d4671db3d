// A span is settled once its work is known to be done. It then has only its list of faults, so a
// stream's past takes no memory.
#include "runtime/src/faults.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

#include <algorithm>

namespace kiln::detail {

using StreamSerial = std::uint64_t;

struct Fault {
  /// A stream whose later waits leave the fault out: those of one thread, or with 0, all.
  using Hearer = std::pair<StreamSerial, ThreadSerial>;

  Error error;
  /// An earlier fault has a lower one.
  std::uint64_t serial;
  /// The streams on which the kernel may have run.
  std::set<StreamSerial> origins{};
  std::set<Hearer> hearers{};
};

using FaultList = std::vector<std::shared_ptr<Fault>>;

struct FaultSpan {
  StreamSerial stream;
  bool is_exposed = false;
  bool is_settled = false;
  /// The stream's own is first.
  std::vector<std::shared_ptr<FaultSlot>> slots{};
  std::vector<std::shared_ptr<FaultSpan>> earlier{};
  /// In the order of their serials.
  FaultList faults{};
  /// Those that the stream had heard of when the span ended.
  FaultList heard{};
};

namespace {

/// These bound the memory of a program that never asks for its faults. A span keeps its first
/// fault, which the others may follow from, and its latest, which the fewest streams have heard of.
constexpr std::size_t most_span_faults = 32;
constexpr std::size_t most_unthrown_faults = 1024;

void add_fault(FaultSpan& span, const std::shared_ptr<Fault>& fault) {
  const auto place = std::ranges::lower_bound(span.faults, fault->serial, {}, &Fault::serial);
  if (place == span.faults.end() || *place != fault) {
    span.faults.insert(place, fault);
  }
  if (span.faults.size() > most_span_faults) {
    span.faults.erase(span.faults.begin() + 1);
  }
}

/// Replaces the earlier spans that are settled by their faults.
void absorb_settled(FaultSpan& span) {
  std::erase_if(span.earlier, [&](const std::shared_ptr<FaultSpan>& earlier) {
    if (earlier->is_settled) {
      for (const std::shared_ptr<Fault>& fault : earlier->faults) {
        add_fault(span, fault);
      }
    }
    return earlier->is_settled;
  });
}

bool has_slot(const FaultSpan& span, const FaultSlot& slot) {
  return llvm::any_of(span.slots, [&](const auto& held) { return held.get() == &slot; });
}

} // namespace

void FaultBoard::check() {
  const std::scoped_lock lock(mutex_);
  collect_all();
  if (unthrown_.empty()) {
    return;
  }
  const std::shared_ptr<Fault> fault = std::move(unthrown_.front());
  unthrown_.pop_front();
  for (const StreamSerial stream : fault->origins) {
    fault->hearers.emplace(stream, this_thread_serial());
  }
  throw Error(fault->error);
}

void FaultBoard::collect() {
  const std::scoped_lock lock(mutex_);
  collect_all();
}

FaultSlot& FaultBoard::unseen_slot() {
  std::unique_lock lock(mutex_);
  if (!unseen_slot_) {
    lock.unlock();
    const std::shared_ptr<FaultSlot> made = make_slot_();
    lock.lock();
    unseen_slot_ = unseen_slot_ ? unseen_slot_ : made;
  }
  return *unseen_slot_;
}

/// A full slot drops later faults. So its fault goes to every span whose kernels may have met it.
void FaultBoard::collect(FaultSlot& slot) {
  const std::optional<Error> error = slot.take();
  if (!error) {
    return;
  }
  const auto fault = std::make_shared<Fault>(Fault{.error = *error, .serial = ++last_serial_});
  for (const std::shared_ptr<FaultSpan>& span : unsettled_) {
    if (&slot == unseen_slot_.get() ? span->is_exposed : has_slot(*span, slot)) {
      add_fault(*span, fault);
      fault->origins.insert(span->stream);
    }
  }
  known_.push_back(fault);
  if (unthrown_.size() < most_unthrown_faults) {
    unthrown_.push_back(fault);
  }
}

void FaultBoard::collect_all() {
  for (const std::shared_ptr<FaultSpan>& span : unsettled_) {
    for (const std::shared_ptr<FaultSlot>& slot : span->slots) {
      collect(*slot);
    }
  }
  if (unseen_slot_) {
    collect(*unseen_slot_);
  }
}

/// Thousands of spans may be queued, so it keeps a stack of its own.
void FaultBoard::settle(FaultSpan& last) {
  llvm::SmallVector<FaultSpan*> path{&last};
  while (!path.empty()) {
    FaultSpan& span = *path.back();
    absorb_settled(span);
    if (span.earlier.empty()) {
      close(span);
      path.pop_back();
    } else {
      path.push_back(span.earlier.front().get());
    }
  }
}

/// The caller holds the span.
void FaultBoard::close(FaultSpan& span) {
  if (span.is_settled) {
    return;
  }
  for (const std::shared_ptr<FaultSlot>& slot : span.slots) {
    collect(*slot);
  }
  if (span.is_exposed && unseen_slot_) {
    collect(*unseen_slot_);
  }
  std::erase_if(span.faults,
                [&](const auto& fault) { return llvm::is_contained(span.heard, fault); });
  span.is_settled = true;
  span.slots.clear();
  span.heard.clear();
  unsettled_.erase(std::shared_ptr<FaultSpan>(std::shared_ptr<FaultSpan>(), &span));
}

bool FaultMark::is_settled() const {
  if (!span_) {
    return true;
  }
  const std::scoped_lock lock(board_->mutex_);
  return span_->is_settled;
}

void FaultMark::settle() const {
  if (span_) {
    const std::scoped_lock lock(board_->mutex_);
    board_->settle(*span_);
  }
}

void FaultMark::throw_first(ThreadSerial hearer) const {
  if (!span_) {
    return;
  }
  const std::scoped_lock lock(board_->mutex_);
  board_->settle(*span_);
  for (const std::shared_ptr<Fault>& fault : span_->faults) {
    fault->hearers.emplace(stream_, hearer);
    std::erase(board_->unthrown_, fault);
  }
  if (!span_->faults.empty()) {
    throw Error(span_->faults.front()->error);
  }
}

StreamFaults::StreamFaults(std::shared_ptr<FaultBoard> board)
    : board_(std::move(board)), slot_(board_->make_slot_()) {
  const std::scoped_lock lock(board_->mutex_);
  open_ = std::make_shared<FaultSpan>(FaultSpan{.stream = ++board_->last_serial_, .slots{slot_}});
  board_->unsettled_.insert(open_);
}

StreamFaults::~StreamFaults() {
  const std::scoped_lock lock(board_->mutex_);
  board_->close(*open_);
  open_.reset();
}

void StreamFaults::with_graph_slot(const std::shared_ptr<FaultSlot>& slot,
                                   const std::function<void()>& queue) {
  const std::scoped_lock queueing(queueing_);
  {
    const std::scoped_lock lock(board_->mutex_);
    if (!has_slot(*open_, *slot)) {
      board_->collect(*slot); // What it holds by now is an earlier replay's.
      open_->slots.push_back(slot);
    }
  }
  queue();
}

FaultMark StreamFaults::mark() {
  const std::scoped_lock queueing(queueing_);
  const std::shared_ptr<FaultSlot> next_slot = slot_->is_in_use() ? board_->make_slot_() : slot_;
  const std::scoped_lock lock(board_->mutex_);
  FaultSpan& span = *open_;
  FaultMark mark;
  mark.stream_ = span.stream;
  absorb_settled(span);
  std::erase_if(board_->known_, std::mem_fn(&std::weak_ptr<Fault>::expired));
  const bool has_work =
      next_slot != slot_ || span.slots.size() > 1 || (span.is_exposed && board_->unseen_slot_);
  if (!has_work && span.faults.empty() && span.earlier.empty()) {
    return mark;
  }
  mark.board_ = board_;
  if (!has_work && board_->known_.empty() && span.earlier.size() == 1) {
    mark.span_ = span.earlier.front();
    return mark;
  }

  for (const std::weak_ptr<Fault>& known : board_->known_) {
    const std::shared_ptr<Fault> fault = known.lock();
    if (fault && (fault->hearers.contains({span.stream, 0}) ||
                  fault->hearers.contains({span.stream, this_thread_serial()}))) {
      span.heard.push_back(fault);
    }
  }
  const auto next = std::make_shared<FaultSpan>(FaultSpan{
      .stream = span.stream, .is_exposed = span.is_exposed, .slots{next_slot}, .earlier{open_}});
  board_->unsettled_.insert(next);
  if (next_slot == slot_) {
    span.slots.erase(span.slots.begin());
  }
  slot_ = next_slot;
  mark.span_ = std::exchange(open_, next);
  return mark;
}

void StreamFaults::follow(const FaultMark& mark) {
  if (!mark.span_) {
    return;
  }
  const std::scoped_lock lock(board_->mutex_);
  if (!llvm::is_contained(open_->earlier, mark.span_)) {
    open_->earlier.push_back(mark.span_);
  }
  absorb_settled(*open_);
}

void StreamFaults::expose() {
  const std::scoped_lock lock(board_->mutex_);
  open_->is_exposed = true;
}

bool StreamFaults::is_quiet() {
  const std::scoped_lock lock(board_->mutex_);
  absorb_settled(*open_);
  return open_->earlier.empty() && llvm::none_of(open_->faults, [&](const auto& fault) {
           return llvm::is_contained(board_->unthrown_, fault);
         });
}

} // namespace kiln::detail

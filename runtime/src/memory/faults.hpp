// Which waits throw a checked kernel's fault.
//
// Events and waits cut a stream's work into spans. A span's kernels report to a slot of its own,
// and the span lists those that it follows, on its own stream and on others. So the faults that
// concern a wait are those of one span and of all that lie before it.
#pragma once

#include "runtime/src/support/locks.hpp"

#include <kiln/ir/error.hpp>

#include <deque>
#include <functional>
#include <limits>
#include <optional>
#include <set>

namespace kiln::detail {

struct Fault;
struct FaultSpan;

/// Counts the steps of one stream that could bring it a fault: checked launches, replays and waits
/// for other streams. A fault cannot have spoiled what was written at a lower position than its
/// own.
using StreamPosition = std::uint64_t;
inline constexpr StreamPosition end_of_stream = std::numeric_limits<StreamPosition>::max();

/// Counts the process's kernel faults as they become known. A faulty kernel may have skipped the
/// code that leaves its scratch memory zero.
inline std::atomic<std::uint32_t> known_faults = 0;

/// Where running kernels leave a fault. It has room for one.
class FaultSlot {
public:
  struct Report {
    Error error;
    /// At most the offset that `StreamFaults::with_slot` gave the faulty launch.
    StreamPosition offset = 0;
  };

  FaultSlot() = default;
  FaultSlot(const FaultSlot&) = delete;
  FaultSlot& operator=(const FaultSlot&) = delete;
  virtual ~FaultSlot() = default;

  /// False if it has always been empty, and no kernel that is queued could change that.
  [[nodiscard]] bool is_in_use() const { return is_in_use_; }
  /// Gives the fault, if there is one, and makes room for the next.
  virtual std::optional<Report> take() = 0;
  /// Whether a tracker has taken a fault from it since this was last asked.
  [[nodiscard]] bool has_had_fault() { return has_had_fault_.exchange(false); }

protected:
  void set_in_use() { is_in_use_.store(true, std::memory_order_relaxed); }

private:
  friend class FaultTracker;

  std::atomic<bool> is_in_use_ = false;
  std::atomic<bool> has_had_fault_ = false;
};

/// The faults of one device, or of all the devices of one GPU. It is thread-safe.
class FaultTracker {
public:
  using MakeSlot = std::function<std::shared_ptr<FaultSlot>()>;

  explicit FaultTracker(MakeSlot make_slot) : make_slot_(std::move(make_slot)) {}

  /// As `Device::check`.
  void check();
  /// Empties every slot that is in use, and throws nothing.
  void collect();

  /// The slot of the host program's graphs. Kiln cannot see where those are replayed, so their
  /// faults concern every stream that has been exposed.
  FaultSlot& host_graph_slot();

private:
  friend class FaultMark;
  friend class StreamFaults;

  // These need the lock.
  void collect(FaultSlot& slot);
  void collect_all();
  void settle(FaultSpan& last);
  void close(FaultSpan& span);

  MakeSlot make_slot_;
  Mutex mutex_;
  std::set<std::shared_ptr<FaultSpan>> unsettled_;
  std::shared_ptr<FaultSlot> host_graph_slot_;
  std::deque<std::shared_ptr<Fault>> unthrown_;
  std::uint64_t last_serial_ = 0;
};

/// The faults of the work before some point of a stream. By default, there are none.
class FaultMark {
public:
  /// Whether `settle` has nothing left to do.
  [[nodiscard]] bool is_settled() const;
  /// Says that the work is done, so that its slots can serve again. The other two do that first.
  void settle() const;
  /// Throws the first fault, for a wait on an event. The caller's later waits on the stream then
  /// leave these faults out.
  void throw_for_event() const;
  /// Throws the first fault, for a wait on the stream, after which every thread's waits leave them
  /// out. A fault that the caller has had already stays for other threads, unless the caller queued
  /// its work.
  void throw_for_stream() const;

private:
  friend class StreamFaults;

  void throw_first(ThreadSerial receiver) const;

  std::shared_ptr<FaultTracker> tracker_;
  std::shared_ptr<FaultSpan> span_;
};

/// The faults that concern one stream. It is thread-safe.
class StreamFaults {
public:
  explicit StreamFaults(std::shared_ptr<FaultTracker> tracker);
  StreamFaults(const StreamFaults&) = delete;
  StreamFaults& operator=(const StreamFaults&) = delete;
  ~StreamFaults();

  /// The position of the work queued so far. It is 0 until some work could have a fault.
  [[nodiscard]] StreamPosition position() const {
    return position_.load(std::memory_order_relaxed);
  }

  /// Calls `queue(slot, offset)`, which queues a kernel that reports to that slot. The offset
  /// tells it from earlier kernels that report there. It allocates nothing.
  template <class Queue> void with_slot(const Queue& queue) {
    const std::scoped_lock lock(queueing_);
    note_submitter();
    queue(*slot_, position() + 1 - slot_start_);
    if (slot_->is_in_use()) {
      advance();
    }
  }
  /// Calls `queue`, which queues a graph whose kernels report to a slot of the graph's own.
  void with_graph_slot(const std::shared_ptr<FaultSlot>& slot, const std::function<void()>& queue);

  /// The faults of the work queued so far.
  [[nodiscard]] FaultMark mark();
  /// Says that later work depends on the work before the mark, up to a position of its stream.
  void follow(const FaultMark& mark, StreamPosition up_to);
  /// Says that the host program can queue its own graphs on the stream.
  void expose();
  /// Whether its work is all settled, and no thread's wait on it would throw.
  [[nodiscard]] bool is_quiet();

private:
  // These two need `queueing_`.
  void note_submitter() {
    const ThreadSerial caller = queueing_.holder();
    submitter_ = submitter_.value_or(caller) == caller ? caller : 0;
  }
  StreamPosition advance() {
    const StreamPosition next = position() + 1;
    position_.store(next, std::memory_order_relaxed);
    return next;
  }

  std::shared_ptr<FaultTracker> tracker_;
  /// Keeps a span from ending between the choice of a kernel's slot and its launch.
  LongMutex queueing_;
  std::atomic<StreamPosition> position_ = 0;
  std::shared_ptr<FaultSlot> slot_;
  /// The position of a launch whose offset is 0.
  StreamPosition slot_start_ = 1;
  /// The thread that has queued the steps since the last mark, or 0 if several have.
  std::optional<ThreadSerial> submitter_;
  std::shared_ptr<FaultSpan> open_;
};

} // namespace kiln::detail

// Which waits hear of a checked kernel's fault.
//
// Events and waits cut a stream's work into spans. A span's kernels report to a slot of its own,
// and the span lists those that it follows, on its own stream and on others. So the faults that
// concern a wait are those of one span and of all that lie before it.
#pragma once

#include "runtime/src/locks.hpp"

#include <kiln/ir/error.hpp>

#include <deque>
#include <functional>
#include <optional>
#include <set>
#include <vector>

namespace kiln::detail {

struct Fault;
struct FaultSpan;

/// Where running kernels leave a fault. It has room for one.
class FaultSlot {
public:
  FaultSlot() = default;
  FaultSlot(const FaultSlot&) = delete;
  FaultSlot& operator=(const FaultSlot&) = delete;
  virtual ~FaultSlot() = default;

  /// False if it is empty, and no kernel that is queued could change that.
  [[nodiscard]] virtual bool is_in_use() const = 0;
  /// Gives the fault, if there is one, and makes room for the next.
  virtual std::optional<Error> take() = 0;
};

/// The faults of one device, or of all the devices of one GPU. It is thread-safe.
class FaultBoard {
public:
  using MakeSlot = std::function<std::shared_ptr<FaultSlot>()>;

  explicit FaultBoard(MakeSlot make_slot) : make_slot_(std::move(make_slot)) {}

  /// As `Device::check`.
  void check();
  /// Empties every slot that is in use, and throws nothing.
  void collect();

  /// The slot of kernels that the host program replays where Kiln cannot see. Its faults concern
  /// every stream that has been exposed.
  FaultSlot& unseen_slot();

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
  std::shared_ptr<FaultSlot> unseen_slot_;
  /// All that some span may still hold.
  std::vector<std::weak_ptr<Fault>> known_;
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
  /// Throws the first fault, for a wait on an event.
  void throw_for_event() const { throw_first(this_thread_serial()); }
  /// The same for a wait on the stream, whose later waits then leave these faults out.
  void throw_for_stream() const { throw_first(0); }

private:
  friend class StreamFaults;

  void throw_first(ThreadSerial hearer) const;

  std::shared_ptr<FaultBoard> board_;
  std::shared_ptr<FaultSpan> span_;
  std::uint64_t stream_ = 0;
};

/// The faults that concern one stream. It is thread-safe.
class StreamFaults {
public:
  explicit StreamFaults(std::shared_ptr<FaultBoard> board);
  StreamFaults(const StreamFaults&) = delete;
  StreamFaults& operator=(const StreamFaults&) = delete;
  ~StreamFaults();

  /// Gives `queue(slot)`, which queues kernels that report to that slot. It allocates nothing.
  template <class Queue> auto with_slot(const Queue& queue) {
    const std::scoped_lock lock(queueing_);
    return queue(*slot_);
  }
  /// Calls `queue`, which queues a graph whose kernels report to a slot of the graph's own.
  void with_graph_slot(const std::shared_ptr<FaultSlot>& slot, const std::function<void()>& queue);

  /// Of the work queued so far.
  [[nodiscard]] FaultMark mark();
  /// Says that later work waits for the work before the mark.
  void follow(const FaultMark& mark);
  /// Says that the host program can queue its own graphs on the stream.
  void expose();
  /// Whether its work is all settled, and its faults have all been thrown.
  [[nodiscard]] bool is_quiet();

private:
  std::shared_ptr<FaultBoard> board_;
  /// Keeps a span from ending between the choice of a kernel's slot and its launch.
  LongMutex queueing_;
  std::shared_ptr<FaultSlot> slot_;
  std::shared_ptr<FaultSpan> open_;
};

} // namespace kiln::detail

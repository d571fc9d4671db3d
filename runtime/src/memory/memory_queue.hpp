// The part of a back end's stream that a Storage uses: allocation, and the order between streams.
#pragma once

#include "runtime/src/memory/faults.hpp"
#include "runtime/src/memory/ledger.hpp"

#include <chrono>
#include <vector>

namespace kiln::detail {

class MemoryQueue;

using Address = std::uintptr_t;

inline std::byte* pointer_to(Address address) {
  return reinterpret_cast<std::byte*>(address); // NOLINT(performance-no-int-to-ptr)
}

/// Some of a device's memory.
struct Region {
  Address address = 0;
  std::size_t bytes = 0;
};

/// What a back end makes and later takes back, to cast to its own type.
class Opaque {
public:
  Opaque() = default;
  Opaque(const Opaque&) = delete;
  Opaque& operator=(const Opaque&) = delete;
  virtual ~Opaque() = default;
};

/// A point in a queue.
class Marker : public Opaque {
public:
  /// Waits until it is reached, and throws no kernel's fault.
  virtual void await() const = 0;
  /// The device's time from `start` to this marker. Both have been reached.
  [[nodiscard]] virtual std::chrono::duration<double> time_since(const Marker& start) const = 0;

  /// The faults of the work before the marker.
  FaultMark faults;
};

enum class Contents : std::uint8_t { Undefined, Zeros };

/// Other queues that have used an allocation.
using Borrowers = std::vector<std::shared_ptr<MemoryQueue>>;

/// The base of every `Queue`. All its functions are thread-safe.
class MemoryQueue : public Opaque, public std::enable_shared_from_this<MemoryQueue> {
public:
  MemoryQueue(std::shared_ptr<Ledger> ledger, std::shared_ptr<StreamFaults> faults)
      : ledger_(std::move(ledger)), faults_(std::move(faults)) {}

  [[nodiscard]] const std::shared_ptr<StreamFaults>& faults() const { return faults_; }

  /// Says that the last `Stream` is gone, so that nothing but frees can be queued any more.
  virtual void close() noexcept { is_closed_ = true; }
  /// Whether it will never touch a tensor's elements again.
  [[nodiscard]] bool is_finished() { return is_closed_ && is_idle(); }

  /// At least one byte, aligned for any vector. A capture does not record it: the memory and its
  /// contents are there once, before any replay.
  virtual Address allocate(std::size_t bytes, Contents contents) = 0;
  /// Frees the memory after the work queued so far here and on the borrowers.
  virtual void release(Region memory, Borrowers borrowers) noexcept = 0;
  /// Where allocations are counted. The queues of one device share a ledger.
  [[nodiscard]] Ledger& ledger() const { return *ledger_; }

  /// Throws unless kernels can reach this memory of the host program's.
  virtual void require_reachable(Region /*memory*/) {}
  /// Says that the host program may write this memory behind Kiln's back.
  virtual void expose(Region /*memory*/) {}
  /// Holds the owner of such memory until the work queued so far here and on the borrowers is done.
  virtual void hold_until_done(const std::shared_ptr<void>& /*owner*/,
                               const Borrowers& /*borrowers*/) noexcept {}
  /// Drops what the device kept for work that has since ended. It does not wait.
  virtual void collect() {}

  /// The end of the work queued so far, which during `capture` is where that began.
  virtual std::shared_ptr<Marker> mark() = 0;
  /// Makes later work wait for the marker. No fault is passed on.
  virtual void wait(const Marker& marker) = 0;
  /// Makes the faults before a marker concern this queue too, up to a position of its queue.
  void inherit_faults(const Marker& marker, StreamPosition up_to) const {
    if (faults_) {
      faults_->follow(marker.faults, up_to);
    }
  }

  /// Whether work is being captured, by `Queue::capture` or by the host program.
  virtual bool is_capturing() = 0;
  /// The same for a launch. It need not ask about a stream that cannot be captured.
  virtual bool captures_launches() { return is_capturing(); }
  /// Not 0, and the same, for queues that the host program has forked within one capture.
  virtual std::uint64_t capture_id() { return 0; }
  /// Makes later work wait for what such a queue has been given so far.
  virtual void follow_in_capture(MemoryQueue& /*fork*/) {}

private:
  /// Whether the work queued so far is done. It does not wait.
  virtual bool is_idle() = 0;

  std::shared_ptr<Ledger> ledger_;
  std::shared_ptr<StreamFaults> faults_;
  std::atomic<bool> is_closed_ = false;
};

} // namespace kiln::detail

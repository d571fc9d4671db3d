// The one interface behind every device. The layer above has checked whatever it passes down.
#pragma once

#include "runtime/src/memory/faults.hpp"
#include "runtime/src/memory/ledger.hpp"

#include <kiln/ir/target.hpp>
#include <kiln/runtime/tensor.hpp>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace kiln::detail {

class Program;
class Queue;
class Storage;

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

/// A kernel that is ready to launch.
class Executable : public Opaque {};

/// Captured work.
struct Recording : Opaque {
  /// The memory that the work uses.
  std::set<std::shared_ptr<Storage>> storages;
};

/// A point in a queue.
class Marker : public Opaque {
public:
  /// Waits until it is reached, and throws no kernel's fault.
  virtual void await() const = 0;
  /// Both markers have been reached.
  [[nodiscard]] virtual std::chrono::duration<double> time_since(const Marker& start) const = 0;

  /// Those of the work before it.
  FaultMark faults;
};

/// One launch, with its arguments as the kernel's Signature lays them out.
struct Launch {
  Dim3 cubes;
  std::span<const Tensor* const> tensors;
  std::span<const std::byte> scalars;
  /// What the queue's `is_capturing` has just said.
  bool is_captured = false;
};

struct DeviceInfo {
  std::string name;
  std::string description;
  Target target;
  /// Whether tensors have elements. A device without them exists to list its programs.
  bool has_memory = true;
  /// Whether its events tell how fast a kernel is, so that tuning makes sense.
  bool is_timed = false;
  /// Whether it is there to find faults, so that a launch may take longer to find more.
  bool is_simulator = false;
  /// Of its last level of cache.
  std::size_t cache_bytes = 0;
};

class Backend : public Opaque, public std::enable_shared_from_this<Backend> {
public:
  explicit Backend(DeviceInfo info) : info_(std::move(info)) {}

  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  Ledger& ledger() { return ledger_; }

  virtual std::shared_ptr<Queue> make_queue() = 0;
  /// For a stream of the host program's. Null if the back end has no native streams.
  virtual std::shared_ptr<Queue> wrap_queue(void* /*native_handle*/) { return nullptr; }
  /// The program outlives the result.
  virtual std::unique_ptr<Executable> load(Program& program) = 0;

  /// These three are the pool's part in `Device`'s functions. Most back ends have no pool.
  virtual std::size_t bytes_reserved() { return ledger_.in_use(); }
  virtual void keep_at_most(std::size_t /*bytes*/) {}
  virtual void trim(std::size_t /*keep_bytes*/) {}

  /// As `Device::check`. A back end whose launches throw their own faults has nothing to do.
  virtual void check() {}

  /// If it is timed, names the hardware and the compiler. Stored winners hold while it is the same.
  [[nodiscard]] virtual std::string identity() const { return ""; }

private:
  DeviceInfo info_;
  Ledger ledger_;
};

enum class Contents : std::uint8_t { Undefined, Zeros };

/// Other queues that have used an allocation.
using Borrowers = std::vector<std::shared_ptr<Queue>>;

/// A back end's stream. All its functions are thread-safe.
class Queue : public Opaque, public std::enable_shared_from_this<Queue> {
public:
  /// With no faults, its launches throw their own, or have none.
  explicit Queue(std::shared_ptr<Backend> backend, std::shared_ptr<StreamFaults> faults = nullptr)
      : backend_(std::move(backend)), faults_(std::move(faults)) {}

  [[nodiscard]] Backend& backend() const { return *backend_; }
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
  /// Where its allocations are counted.
  Ledger& ledger() { return backend_->ledger(); }

  /// Throws unless kernels can reach this memory of the host program's.
  virtual void require_reachable(Region /*memory*/) {}
  /// Says that the host program may write this memory behind Kiln's back.
  virtual void expose(Region /*memory*/) {}
  /// Holds the owner of such memory until the work queued so far here and on the borrowers is done.
  virtual void hold_until_done(const std::shared_ptr<void>& /*owner*/,
                               const Borrowers& /*borrowers*/) noexcept {}
  /// Drops what the device kept for work that has since ended. It does not wait.
  virtual void collect() {}

  /// It has read the bytes when it returns, but need not have waited for the queue.
  virtual void upload(Address address, std::span<const std::byte> bytes) = 0;
  /// Waits for the queue.
  virtual void download(Address address, std::span<std::byte> bytes) = 0;

  /// Lends `use` some host memory that kernels can reach, and that is aligned for any vector. It
  /// must wait for them before it returns.
  static constexpr std::size_t lent_bytes = std::size_t{64} << 10;
  virtual void lend_host_memory(const std::function<void(std::byte*)>& use) {
    use(reinterpret_cast<std::byte*>(
        std::vector<std::max_align_t>(lent_bytes / sizeof(std::max_align_t)).data()));
  }

  virtual void fill(Address address, std::byte value, std::size_t bytes) = 0;
  virtual void copy(Address to, Address from, std::size_t bytes) = 0;
  /// Loads the program first, if need be. Its code stays loaded while the work can run. A queue
  /// that has faults calls `note_write` for each output, whenever it queues the kernel.
  virtual void launch(Program& program, const Launch& launch) = 0;

  /// Throws the faults that concern the queue, as `download` does.
  virtual void synchronize() = 0;
  /// The end of the work queued so far, which during `capture` is where that began.
  virtual std::shared_ptr<Marker> mark() = 0;
  /// It only orders the work, and passes no fault on.
  virtual void wait(const Marker& marker) = 0;
  /// Makes the faults before a marker concern this queue too, up to a position of its queue.
  void inherit_faults(const Marker& marker, StreamPosition up_to) const {
    if (faults_) {
      faults_->follow(marker.faults, up_to);
    }
  }

  virtual std::shared_ptr<Recording> capture(const std::function<void()>& work) = 0;
  virtual void replay(const Recording& recording) = 0;
  /// Whether work is being captured, by `capture` or by the host program.
  virtual bool is_capturing() = 0;
  /// Not 0, and the same, for queues that the host program has forked within one capture.
  virtual std::uint64_t capture_id() { return 0; }
  /// Makes later work wait for what such a queue has been given so far.
  virtual void follow_in_capture(Queue& /*fork*/) {}
  /// Keeps memory alive for as long as the work that is being captured can run.
  virtual void keep_with_capture(const std::shared_ptr<Storage>& storage) = 0;

  virtual void* native_handle() { return nullptr; }

private:
  /// Whether the work queued so far is done. It does not wait.
  virtual bool is_idle() = 0;

  std::shared_ptr<Backend> backend_;
  std::shared_ptr<StreamFaults> faults_;
  std::atomic<bool> is_closed_ = false;
};

} // namespace kiln::detail

// The one interface behind every device. The layer above has checked whatever it passes down.
#pragma once

#include "runtime/src/compile/executable.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/memory_queue.hpp"

#include <kiln/ir/target.hpp>
#include <kiln/runtime/tensor.hpp>

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace kiln::detail {

class Queue;
class Storage;

/// Captured work.
struct Recording : Opaque {
  /// Queues zeros for the work's scratch memory, after a replay that may not have left them there.
  void clear_scratch(Queue& queue) const;

  /// The memory that the work uses.
  std::set<std::shared_ptr<Storage>> storages;
};

/// A tensor of a launch, in parts, so that a plan can give its views addresses and copy none.
struct PlacedTensor {
  static PlacedTensor of(const Tensor& tensor) { return {&tensor, &tensor, tensor.address()}; }

  [[nodiscard]] const std::shared_ptr<Storage>& storage() const { return Access::storage(*owner); }

  /// Its own address and memory mean nothing.
  const Tensor* layout;
  /// A tensor of the same allocation.
  const Tensor* owner;
  Address address;
};

/// One launch, with its arguments as the kernel's Signature lays them out.
struct Launch {
  Dim3 cubes;
  std::span<const PlacedTensor> tensors;
  std::span<const std::byte> scalars;
  /// What the queue's `captures_launches` has just said.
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
  /// The size of the last level of cache.
  std::size_t cache_bytes = 0;
};

class Backend : public ProgramLoader, public std::enable_shared_from_this<Backend> {
public:
  explicit Backend(DeviceInfo info)
      : info_(std::move(info)), ledger_(std::make_shared<Ledger>(info_.name)) {}

  [[nodiscard]] const DeviceInfo& info() const { return info_; }
  [[nodiscard]] const std::shared_ptr<Ledger>& ledger() const { return ledger_; }

  virtual std::shared_ptr<Queue> make_queue() = 0;
  /// For a stream of the host program's. Null if the back end has no native streams.
  virtual std::shared_ptr<Queue> wrap_queue(void* /*native_handle*/) { return nullptr; }

  /// The memory pool's part in `Device::bytes_reserved`, `set_memory_limit` and `trim`. Most back
  /// ends have no pool.
  virtual std::size_t bytes_reserved() { return ledger_->in_use(); }
  virtual void keep_at_most(std::size_t /*bytes*/) {}
  virtual void trim(std::size_t /*keep_bytes*/) {}

  /// As `Device::check`. A back end whose launches throw their own faults has nothing to do.
  virtual void check() {}

  /// If it is timed, names the hardware and the compiler. Stored winners hold while it is the same.
  [[nodiscard]] virtual std::string identity() const { return ""; }

private:
  DeviceInfo info_;
  std::shared_ptr<Ledger> ledger_;
};

/// A back end's stream. All its functions are thread-safe.
class Queue : public MemoryQueue {
public:
  /// A queue with no `faults` throws each fault from its launch, or has none.
  explicit Queue(std::shared_ptr<Backend> backend, std::shared_ptr<StreamFaults> faults = nullptr)
      : MemoryQueue(backend->ledger(), std::move(faults)), backend_(std::move(backend)) {}

  [[nodiscard]] Backend& backend() const { return *backend_; }

  /// Returns once it has read the bytes, but need not have waited for the queue.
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

  virtual std::shared_ptr<Recording> capture(const std::function<void()>& work) = 0;
  virtual void replay(const Recording& recording) = 0;
  /// Keeps memory alive for as long as the work that is being captured can run.
  virtual void keep_with_capture(const std::shared_ptr<Storage>& storage) = 0;

  virtual void* native_handle() { return nullptr; }

private:
  std::shared_ptr<Backend> backend_;
};

/// The memory of a launch's outputs.
std::vector<std::shared_ptr<Storage>> outputs_of(const Program& program, const Launch& launch);
/// Calls `Storage::note_write` for each output of a launch, without allocating.
void note_writes(const Queue& queue, const Program& program, const Launch& launch);
/// The same with `Storage::note_checked_write`.
void note_checked_writes(const Queue& queue, const Program& program, const Launch& launch);

} // namespace kiln::detail

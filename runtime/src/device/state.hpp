// What the copies of a Device or a Stream share.
#pragma once

#include "ir/src/function.hpp"
#include "runtime/src/compile/program_store.hpp"
#include "runtime/src/device/plan_recorder.hpp"

#include <kiln/runtime/device.hpp>

#include <optional>

namespace kiln::detail {

class Compiler;
class PlanCache;
class TuningJournal;

/// The temporary memory that a stream keeps between plans.
class KeptMemory final : public Reclaimable {
public:
  void swap(std::optional<Tensor>& other) {
    const std::scoped_lock lock(mutex_);
    memory_.swap(other);
  }
  bool reclaim() override {
    std::optional<Tensor> dropped;
    swap(dropped);
    return dropped.has_value();
  }

private:
  Mutex mutex_;
  std::optional<Tensor> memory_;
};

/// A stream has a queue, or if it is for planning, a recorder.
class StreamState {
public:
  explicit StreamState(std::shared_ptr<Queue> queue);
  explicit StreamState(std::shared_ptr<PlanRecorder> recorder) : recorder_(std::move(recorder)) {}
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;
  ~StreamState();

  /// Null unless it is for planning.
  [[nodiscard]] PlanRecorder* recorder() const { return recorder_.get(); }
  [[nodiscard]] Specialization specialization() const {
    return recorder_ ? recorder_->options().specialization : Specialization::Exact;
  }
  /// If it has none, throws that it cannot do `action`.
  [[nodiscard]] Queue& queue(std::string_view action = "run work") const {
    if (!queue_) {
      refuse(action);
    }
    return *queue_;
  }

  [[nodiscard]] Tensor allocate(StorageType dtype, const Dims& shape) const;
  /// As `Stream::wrap`.
  [[nodiscard]] Tensor wrap(Address data, StorageType dtype, const Dims& shape, const Dims& strides,
                            std::shared_ptr<void> owner) const;
  /// As `Stream::scratch`, but it may be longer.
  Tensor scratch(std::int64_t words);

  /// Call before queueing work on these tensors. Throws if the stream cannot use one.
  void prepare(std::span<const Tensor* const> tensors) const;

private:
  friend class Workspace;

  [[noreturn]] static void refuse(std::string_view action);
  [[nodiscard]] Tensor allocate(StorageType dtype, const Dims& shape, Contents contents) const;

  std::shared_ptr<Queue> queue_;
  std::shared_ptr<PlanRecorder> recorder_;
  Mutex mutex_;
  std::optional<Tensor> scratch_;
  /// The forks and the faults before it was made. A later one may have cut a kernel short.
  std::uint32_t scratch_mishaps_ = 0;
  /// Empty while a Workspace has its memory, and null without a queue.
  std::shared_ptr<KeptMemory> workspace_;
};

/// Temporary memory for the work that is queued on a stream while this lives. The stream keeps it
/// for the next, since a free and an allocation would cost more than a launch.
class Workspace {
public:
  Workspace(StreamState& stream, std::size_t bytes);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  /// The memory, as a tensor of u8.
  [[nodiscard]] const Tensor& memory() const;

private:
  StreamState& stream_;
  mutable std::optional<Tensor> memory_;
  bool is_kept_ = false;
};

/// What keeps something for each device that it has served, and may outlive them.
class DeviceObserver {
public:
  /// The device with this serial has closed.
  virtual void forget(std::uint64_t device) = 0;

protected:
  ~DeviceObserver() = default;
};

class DeviceState {
public:
  DeviceState(std::shared_ptr<Backend> backend, DeviceOptions options,
              std::shared_ptr<const Compiler> compiler);
  DeviceState(const DeviceState&) = delete;
  DeviceState& operator=(const DeviceState&) = delete;
  ~DeviceState();

  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] const DeviceOptions& options() const { return options_; }
  /// A number that no other device of the process has, or ever will.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  [[nodiscard]] const std::shared_ptr<StreamState>& default_stream() const { return stream_; }
  [[nodiscard]] const Compiler& compiler() const { return *compiler_; }
  [[nodiscard]] TuningJournal& tuning_journal() const { return *tuning_journal_; }
  [[nodiscard]] PlanCache& plans() const { return *plans_; }

  /// Runs the passes on a new expansion. Gives the program that this device already has for the
  /// same code, or a new one.
  ProgramLease program_for(Function function);
  [[nodiscard]] std::vector<std::shared_ptr<Program>> programs() const { return programs_->all(); }

  /// Has it told when the device closes, if it is still there.
  void add_observer(const std::shared_ptr<DeviceObserver>& observer) const {
    observers_.add(observer);
  }

private:
  std::shared_ptr<Backend> backend_;
  DeviceOptions options_;
  std::uint64_t serial_;
  std::shared_ptr<StreamState> stream_;
  std::shared_ptr<const Compiler> compiler_;
  std::shared_ptr<TuningJournal> tuning_journal_;
  std::shared_ptr<ProgramStore> programs_;
  std::unique_ptr<PlanCache> plans_;
  mutable WeakSet<DeviceObserver> observers_;
};

} // namespace kiln::detail

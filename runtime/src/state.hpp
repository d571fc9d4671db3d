// What the copies of a Device or a Stream share.
#pragma once

#include "ir/src/function.hpp"
#include "runtime/src/backend.hpp"

#include <kiln/runtime/device.hpp>

#include <mutex>
#include <optional>
#include <unordered_map>

namespace kiln::detail {

class Compiler;
class TuningJournal;

class StreamState {
public:
  explicit StreamState(std::shared_ptr<Queue> queue) : queue_(std::move(queue)) {}
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;
  ~StreamState() {
    scratch_.reset();
    queue_->close();
  }

  [[nodiscard]] Queue& queue() const { return *queue_; }

  [[nodiscard]] Tensor allocate(StorageType dtype, const Dims& shape, Contents contents) const;
  /// As `Stream::wrap`.
  [[nodiscard]] Tensor wrap(Address data, StorageType dtype, const Dims& shape, const Dims& strides,
                            std::shared_ptr<void> owner) const;

  /// At least `words` u64 zeros for the next kernel on the stream, which must leave them zero.
  /// No work that could run at the same time gets the same memory: a captured call has its own.
  Tensor scratch(std::int64_t words);

private:
  std::shared_ptr<Queue> queue_;
  std::mutex mutex_;
  std::optional<Tensor> scratch_;
};

class DeviceState {
public:
  /// With no compiler, it gets the one that the options describe.
  DeviceState(std::shared_ptr<Backend> backend, DeviceOptions options,
              std::shared_ptr<const Compiler> compiler = nullptr);

  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] const DeviceOptions& options() const { return options_; }
  /// No other device of the process has it, or ever will.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  [[nodiscard]] const std::shared_ptr<StreamState>& default_stream() const { return stream_; }
  [[nodiscard]] const Compiler& compiler() const { return *compiler_; }
  [[nodiscard]] TuningJournal& tuning_journal() const { return *tuning_journal_; }

  /// Runs the passes on a new expansion. Gives the program that this device already has for the
  /// same code, or a new one. It lives as long as the device.
  Program& program_for(Function function);
  std::vector<std::shared_ptr<Program>> programs();

private:
  /// Gives an earlier program instead, if it has the same code and lines.
  Program& keep(const std::shared_ptr<Program>& program);

  std::shared_ptr<Backend> backend_;
  DeviceOptions options_;
  std::uint64_t serial_;
  std::shared_ptr<StreamState> stream_;
  std::shared_ptr<const Compiler> compiler_;
  std::shared_ptr<TuningJournal> tuning_journal_;

  std::mutex mutex_;
  std::vector<std::shared_ptr<Program>> programs_;
  std::unordered_map<std::string, Program*> by_code_;
};

} // namespace kiln::detail

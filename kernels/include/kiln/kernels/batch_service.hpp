// A batch kernel's requests, and the part of it that does not depend on their types.
#pragma once

#include <kiln/kernels/gpu_kernel.hpp>
#include <kiln/runtime/stream.hpp>

#include <exception>
#include <functional>
#include <iosfwd>
#include <memory>

namespace kiln {

/// What a server knows of one request. Both fields reach the log and the request's errors.
struct ExecutionContext {
  /// Any text. An empty one is replaced by a number.
  std::string request_id{};
  /// Unset, it follows from the configuration's timeout.
  std::optional<std::chrono::steady_clock::time_point> deadline{};
};

/// What a batch kernel computes one request with.
struct BatchCall {
  /// The kernel's own. It is waited for before the request's input is dropped.
  const Stream& stream;
  /// As it was when the request started.
  const KernelConfig& config;
  /// The request's context, with its id and its deadline filled in.
  const ExecutionContext& context;
};

namespace detail {

/// One request. Exactly one of `deliver` and `fail` is called, and `fail` may overlap `compute`.
class KILN_API BatchJob {
public:
  virtual ~BatchJob() = default;

  virtual void compute(const BatchCall& call) = 0;
  virtual void deliver() = 0;
  virtual void fail(std::exception_ptr error) = 0;
};

/// A handle to a queue and its threads. The last copy shuts it down.
class KILN_API BatchService : public GpuKernel {
public:
  [[nodiscard]] const KernelMetadata& metadata() const override;
  void validate() const override;
  [[nodiscard]] Health health_check() const override;
  void shutdown() const override;
  void refresh_config(const KernelConfig& config) const override;
  [[nodiscard]] KernelConfig config() const override;

  /// Where it runs.
  [[nodiscard]] const Device& device() const;

  /// One line: its id, version and device, and how full its queue is.
  friend KILN_API std::ostream& operator<<(std::ostream& out, const BatchService& service);

protected:
  struct Hooks {
    /// Computes the known input, and says whether the answer is right.
    std::function<bool(const BatchCall&)> passes_known_test;
    std::function<void(const Device&, const std::string&)> validate_strategy;
  };

  BatchService(KernelMetadata metadata, Hooks hooks, const Device& device,
               const KernelConfig& config);
  BatchService(const BatchService&) = default;
  BatchService& operator=(const BatchService&) = default;

  /// A context whose deadline is that far from now.
  [[nodiscard]] static ExecutionContext context_within(std::chrono::duration<double> timeout);
  /// Runs `check_input`, and queues the job. Throws if either refuses it.
  void submit(ExecutionContext context, const std::function<void()>& check_input,
              std::shared_ptr<BatchJob> job) const;

private:
  class State;
  std::shared_ptr<State> state_;
};

} // namespace detail
} // namespace kiln
